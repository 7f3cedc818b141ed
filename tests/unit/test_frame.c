/* Content-Length frames, in through the inbox and out through the outbox. */
#include "support.h"

#include "wire/inbox.h"

enum {
    LIMIT = 10
};

static void read_chunk(struct inbox *inbox, struct cursor *chunk, struct transcript *seen)
{
    struct span message;
    for (enum inbox_event event; (event = inbox_next(inbox, chunk, &message)) != INBOX_MORE;) {
        assert_true(frame_is_valid(&inbox->parser));
        if (event == INBOX_BROKEN)
            return;
        if (event == INBOX_MESSAGE)
            transcribe(seen, "<%s>", string_of(message));
        else
            transcribe(seen, event == INBOX_OVERSIZED ? "oversized " : "lost ");
    }
    assert_int_equal(cursor_left(chunk), 0);
}

static void check_way(struct span stream, size_t way, const char *expected)
{
    struct inbox inbox = {.parser.limit = LIMIT};
    struct transcript seen = {0};
    struct chunks chunks = {.input = stream, .way = way};
    for (struct cursor chunk; chunks_next(&chunks, &chunk);)
        read_chunk(&inbox, &chunk, &seen);
    if (inbox.parser.state == FRAME_FAILED)
        transcribe(&seen, "%s", inbox.parser.fault);
    inbox_free(&inbox);
    assert_string_equal(seen.text, expected);
}

static void check(struct span stream, const char *expected)
{
    for (size_t way = 0; way < chunks_count_ways(stream); way++)
        check_way(stream, way, expected);
}

TEST(frames_come_whole_and_in_order)
{
    check(SPAN("Content-Length: 2\r\n\r\nabContent-Length: 0\r\n\r\nContent-Length: 3\r\n\r\ncde"),
          "<ab><><cde>");
    check(SPAN("Content-Length: 4\r\n\r\n\r\n\r\n"), "<\r\n\r\n>");
    check(SPAN("Content-Length: 3\r\n\r\nab"), "");
}

TEST(headers_may_vary)
{
    check(SPAN("cOnTeNt-LeNgTh:\t 002 \r\n\r\nab"), "<ab>");
    check(SPAN("Content-Type: a/b; c=d\r\nContent-Length: 1\r\nX:\r\n\r\na"), "<a>");
    check(SPAN("Content-Lengths: 9\r\nContent-Lengt: 9\r\nContent-Length: 1\r\n\r\na"), "<a>");
    check(SPAN("Content-Length:1\n\na\nContent-Length:1\n\nb\r\n"), "<a><b>");
}

TEST(an_oversized_body_is_skipped_and_the_stream_goes_on)
{
    check(SPAN("Content-Length: 10\r\n\r\n0123456789"), "<0123456789>");
    check(SPAN("Content-Length: 11\r\n\r\n0123456789aContent-Length: 1\r\n\r\nb"), "oversized <b>");
    check(SPAN("Content-Length: 22\r\n\r\nContent-Length: 1\r\n\r\nb"), "oversized ");
    check(SPAN("Content-Length: 999999999999999999\r\n\r\nab"), "oversized ");
}

TEST(skipping_needs_no_memory)
{
    allocations_fail(0, SIZE_MAX);
    check(SPAN("Content-Length: 11\r\n\r\n0123456789a"), "oversized ");
    assert_false(allocations_restore());
}

TEST(a_bad_header_is_named_and_final)
{
    static const char *const cases[][2] = {
        {"Content-Length: -1", "Content-Length is not a decimal number"},
        {"Content-Length: +1", "Content-Length is not a decimal number"},
        {"Content-Length: 0x1", "Content-Length is not a decimal number"},
        {"Content-Length: 1 1", "Content-Length is not a decimal number"},
        {"Content-Length: 18446744073709551617", "Content-Length has more than 18 digits"},
        {"Content-Length: ", "Content-Length is empty"},
        {"Content-Length: 1\r\nContent-Length: 1", "Content-Length appears twice"},
        {"Content-Type: x", "Content-Length is missing"},
        {"Content-Length: 1\rx", "a carriage return has no line feed after it"},
        {"Content-Length : 1", "expected a header such as Content-Length"},
        {"Content-Length", "expected a header such as Content-Length"},
        {": 1", "expected a header such as Content-Length"},
        {"{'id':1}", "expected a header such as Content-Length"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct transcript stream = {0};
        transcribe(&stream, "%s\r\n\r\nContent-Length: 1\r\n\r\na", cases[i][0]);
        check(span_of_string(stream.text), cases[i][1]);
    }
}

TEST(headers_are_bounded)
{
    size_t room = 8192 - strlen("X:\r\nContent-Length: 1\r\n\r\n");
    for (size_t excess = 0; excess < 2; excess++) {
        struct transcript text = {0};
        transcribe(&text, "X:%s\r\nContent-Length: 1\r\n\r\na", repeat('x', room + excess));
        const char *expected = excess ? "the headers are longer than 8 KiB" : "<a>";
        check_way(span_of_string(text.text), 0, expected);
        check_way(span_of_string(text.text), text.size, expected);
    }
}

TEST(a_message_without_memory_is_lost_alone)
{
    struct span stream = SPAN("Content-Length: 2\r\n\r\nabContent-Length: 2\r\n\r\ncd");
    allocations_fail(0, 1);
    check_way(stream, stream.size, "lost <cd>");
    assert_true(allocations_restore());
}

TEST(the_outbox_keeps_order_however_little_is_taken)
{
    const char *expected = "Content-Length: 3\r\n\r\nabcraw";
    for (size_t taken = 0; taken <= strlen(expected) - 3; taken++) {
        struct outbox outbox = {0};
        assert_true(send_message(&outbox, SPAN("abc")));
        outbox_consume(&outbox, taken);
        assert_true(outbox_send_raw(&outbox, SPAN("raw")));
        assert_string_equal(string_of(drain(&outbox)), expected + taken);
        buffer_free(&outbox.queue);
    }
}

TEST(the_outbox_queues_all_or_nothing_and_keeps_its_reserve)
{
    struct outbox outbox = {0};
    struct span small = SPAN("a"), large = span_of_string(repeat('x', 2000));
    assert_true(send_message(&outbox, small));
    allocations_fail(0, SIZE_MAX);
    assert_false(send_message(&outbox, large));
    size_t count = 1;
    while (send_message(&outbox, small))
        count++;
    assert_true(outbox.queue.capacity - outbox.queue.size >= OUTBOX_RESERVE);
    outbox.use_reserve = true;
    assert_true(send_message(&outbox, small));
    allocations_restore();
    for (size_t i = 0; i <= count; i++) {
        assert_memory_equal(outbox_pending(&outbox).bytes, "Content-Length: 1\r\n\r\na", 22);
        outbox_consume(&outbox, 22);
    }
    assert_int_equal(outbox_pending(&outbox).size, 0);
    buffer_free(&outbox.queue);
}

TEST(a_drained_outbox_gives_its_memory_back)
{
    struct outbox outbox = {0};
    assert_true(outbox_send_raw(&outbox, span_of_string(repeat('x', 100000))));
    outbox_trim(&outbox);
    assert_int_equal(drain(&outbox).size, 100000);
    outbox_trim(&outbox);
    assert_in_range(outbox.queue.capacity, OUTBOX_RESERVE, 16384);
    buffer_free(&outbox.queue);
}

TEST(each_edge_of_a_header_is_judged)
{
    check(SPAN("Content-Length: 1000000000000000000\r\n\r\n"),
          "Content-Length has more than 18 digits");
    check(SPAN("Content-Lengtx: 9\r\nContent-Length: 1\t\r\n\r\na"), "<a>");
    check(SPAN("\r\nContent-Length: 1\r\n\r\na"), "<a>");
    check(SPAN("\n\r\n"), "Content-Length is missing");
    check(SPAN("x\n"), "expected a header such as Content-Length");
}

TEST(a_body_in_one_chunk_is_not_copied)
{
    struct inbox inbox = {.parser.limit = LIMIT};
    struct cursor input = cursor_over(SPAN("Content-Length: 1\r\n\r\na"));
    struct span message;
    assert_int_equal(inbox_next(&inbox, &input, &message), INBOX_MESSAGE);
    assert_ptr_equal(message.bytes, input.bytes + 21);
    assert_null(inbox.body.bytes);
}

TEST(an_outbox_that_is_read_slowly_wastes_at_most_half)
{
    struct outbox outbox = {0};
    assert_true(outbox_send_raw(&outbox, SPAN("0123456789")));
    outbox_consume(&outbox, 5);
    assert_int_equal(outbox.queue.size, 10);
    outbox_consume(&outbox, 1);
    assert_span(buffer_span(&outbox.queue), SPAN("6789"));
    buffer_free(&outbox.queue);
}

TEST(trimming_spares_a_small_queue_and_never_loses_the_reserve)
{
    for (size_t capacity = 16384; capacity <= 16385; capacity++) {
        struct outbox outbox = {0};
        assert_true(buffer_reserve(&outbox.queue, capacity));
        allocations_fail(0, 1);
        outbox_trim(&outbox);
        allocations_restore();
        assert_int_equal(outbox.queue.capacity, capacity);
        outbox_trim(&outbox);
        assert_int_equal(outbox.queue.capacity, capacity == 16384 ? capacity : 1024);
        buffer_free(&outbox.queue);
    }
}

TEST(each_broken_promise_makes_a_parser_invalid)
{
    assert_false(frame_is_valid(&(struct frame_parser){.state = FRAME_FAILED + 1}));
    assert_false(frame_is_valid(&(struct frame_parser){.header_size = 8193}));
    assert_false(frame_is_valid(&(struct frame_parser){.name_size = 1}));
    assert_false(frame_is_valid(&(struct frame_parser){.length = FRAME_MAX_LENGTH + 1}));
    assert_false(frame_is_valid(&(struct frame_parser){.state = FRAME_IN_BODY, .length = 1}));
    assert_false(frame_is_valid(&(struct frame_parser){.state = FRAME_FAILED}));
    assert_true(frame_is_valid(&(struct frame_parser){1, FRAME_IN_BODY, .length = 1}));
}

TEST(the_reserve_can_be_used_to_its_last_byte)
{
    struct outbox outbox = {0};
    assert_true(outbox_send_raw(&outbox, SPAN("a")));
    outbox.use_reserve = true;
    allocations_fail(0, SIZE_MAX);
    assert_true(outbox_send_raw(&outbox, span_of_string(repeat('x', 1024))));
    assert_false(outbox_send_raw(&outbox, SPAN("a")));
    buffer_free(&outbox.queue);
}
