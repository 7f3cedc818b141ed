/* An open WebSocket. The frames here are masked with zeros, so that they can be read. */
#include "support.h"

#include "wire/websocket.h"

#include <stdio.h>

#define MASK "\0\0\0\0"

enum {
    LIMIT = 4
};

/* The messages that are delivered, then in hexadecimal all that is sent. */
static void check_way(struct span stream, size_t way, const char *expected)
{
    struct transcript seen = {0};
    struct outbox outbox = {0};
    struct websocket websocket = {.limit = LIMIT};
    struct chunks chunks = {.input = stream, .way = way};
    for (struct cursor chunk; chunks_next(&chunks, &chunk);) {
        for (struct span message; websocket_next(&websocket, &chunk, &outbox, &message);)
            transcribe(&seen, "<%s>", string_of(message));
        if (websocket.close != WEBSOCKET_OPEN)
            websocket_close(&websocket, &outbox, WEBSOCKET_GOING_AWAY);
    }
    struct span sent = drain(&outbox);
    for (size_t i = 0; i < sent.size; i++)
        transcribe(&seen, "%02x", sent.bytes[i]);
    buffer_free(&websocket.message);
    buffer_free(&outbox.queue);
    assert_string_equal(seen.text, expected);
}

static void check(struct span stream, const char *expected)
{
    for (size_t way = 0; way < chunks_count_ways(stream); way++)
        check_way(stream, way, expected);
}

TEST(messages_are_unmasked_and_joined)
{
    check(SPAN("\x81\x82\x20\x20\x20\x20"
               "AB"
               "\x81\x80" MASK),
          "<ab><>");
    check(SPAN("\x01\x81" MASK "\xc3"
               "\x00\x80" MASK "\x80\x81" MASK "\xa9"),
          "<é>");
}

TEST(a_ping_inside_a_message_is_answered_and_is_no_part_of_it)
{
    check(SPAN("\x01\x82" MASK "ab"
               "\x89\x85" MASK "ppppp"
               "\x80\x82" MASK "cd"),
          "<abcd>8a057070707070");
}

TEST(the_limit_is_on_the_whole_message)
{
    check(SPAN("\x81\x84" MASK "abcd"
               "\x81\x84" MASK "efgh"),
          "<abcd><efgh>");
    check(SPAN("\x81\x85" MASK "abcde"
               "\x81\x81" MASK "f"),
          "880203f1");
    check(SPAN("\x01\x83" MASK "abc"
               "\x80\x82" MASK "de"),
          "880203f1");
    check(SPAN("\x81\xff\x7f\xff\xff\xff\xff\xff\xff\xff" MASK "a"), "880203f1");
}

TEST(each_fault_has_its_close_code)
{
    check(SPAN("\x82\x81" MASK "a"), "880203eb"); /* binary: 1003 */
    check(SPAN("\x81\x01"
               "a"),
          "880203ea");                               /* unmasked: 1002 */
    check(SPAN("\x80\x81" MASK "a"), "880203ea");    /* continues nothing: 1002 */
    check(SPAN("\x81\x81" MASK "\xff"), "880203ef"); /* not UTF-8: 1007 */
}

TEST(a_close_is_echoed_and_ends_delivery)
{
    check(SPAN("\x81\x81" MASK "a"
               "\x88\x82" MASK "\x03\xe8"
               "\x81\x81" MASK "b"),
          "<a>880203e8");
}

TEST(a_message_without_memory_closes_with_1011)
{
    allocations_fail(0, 1);
    check_way(SPAN("\x81\x81" MASK "a"), 0, "880203f3");
    assert_true(allocations_restore());
}

TEST(lengths_take_their_shortest_form)
{
    const struct {
        size_t size;
        struct span header;
    } cases[] = {
        {125, SPAN("\x81\x7d")},
        {126, SPAN("\x81\x7e\x00\x7e")},
        {65535, SPAN("\x81\x7e\xff\xff")},
        {65536, SPAN("\x81\x7f\0\0\0\0\0\x01\0\0")},
    };
    struct outbox outbox = {.framing = OUTBOX_WEBSOCKET};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span body = span_of_string(repeat('x', cases[i].size));
        assert_true(send_message(&outbox, body));
        struct span sent = drain(&outbox);
        assert_int_equal(sent.size, cases[i].header.size + body.size);
        assert_memory_equal(sent.bytes, cases[i].header.bytes, cases[i].header.size);
    }
    buffer_free(&outbox.queue);
}

static const char *verdict_on(uint8_t first, bool is_fragmented)
{
    switch (first) {
    case 0x00:
        return is_fragmented ? "" : "880203ea";
    case 0x80:
        return is_fragmented ? "<a>" : "880203ea";
    case 0x01:
        return is_fragmented ? "880203ea" : "";
    case 0x81:
        return is_fragmented ? "880203ea" : "<>";
    case 0x02:
    case 0x82:
        return is_fragmented ? "880203ea" : "880203eb";
    case 0x88:
        return "880203e8";
    case 0x89:
        return "8a00";
    case 0x8a:
        return "";
    default:
        return "880203ea";
    }
}

TEST(every_first_byte_of_a_frame_is_judged)
{
    for (int first = 0; first < 256; first++) {
        uint8_t stream[] = {0x01, 0x81, 0, 0, 0, 0, 'a', (uint8_t)first, 0x80, 0, 0, 0, 0};
        check((struct span){stream + 7, 6}, verdict_on(stream[7], false));
        check((struct span){stream, sizeof stream}, verdict_on(stream[7], true));
    }
}

TEST(a_bad_frame_is_refused_at_its_second_byte)
{
    check(SPAN("\x81\x00"), "880203ea");
    check(SPAN("\x89\xfe"), "880203ea");
    check(SPAN("\x88\xff"), "880203ea");
    check(SPAN("\x8a\xfe"), "880203ea");
    check(SPAN("\x81"), "");
}

TEST(a_length_must_be_in_its_shortest_form)
{
    check(SPAN("\x81\xfe\x00\x7d" MASK), "880203ea");
    check(SPAN("\x81\xfe\x00\x7e" MASK), "880203f1");
    check(SPAN("\x81\xff\0\0\0\0\0\0\xff\xff" MASK), "880203ea");
    check(SPAN("\x81\xff\0\0\0\0\0\x01\0\0" MASK), "880203f1");
    check(SPAN("\x81\xff\x80\0\0\0\0\0\0\0" MASK), "880203ea");
}

/* Appends a frame as a client would write it. */
static void put_frame(struct buffer *stream, uint8_t first, struct span payload)
{
    static const uint8_t mask[] = {0x93, 0x25, 0xe7, 0x41};
    uint8_t header[10] = {first, (uint8_t)(0x80 | payload.size)};
    size_t width = payload.size < 126 ? 0 : payload.size < 65536 ? 2 : 8;
    if (width > 0)
        header[1] = width == 2 ? 0xfe : 0xff;
    for (size_t i = 0; i < width; i++)
        header[1 + width - i] = (uint8_t)(payload.size >> (8 * i));
    buffer_put(stream, (struct span){header, 2 + width});
    buffer_put(stream, (struct span){mask, 4});
    for (size_t i = 0; i < payload.size; i++)
        buffer_put(stream, (struct span){&(uint8_t){payload.bytes[i] ^ mask[i % 4]}, 1});
}

/* Returns the close code. A message, if there is one, must be the expected one. */
static unsigned receive(struct buffer *stream, size_t way, struct span expected)
{
    struct websocket websocket = {.limit = expected.size};
    struct chunks chunks = {.input = buffer_span(stream), .way = way};
    int count = 0;
    for (struct cursor chunk; chunks_next(&chunks, &chunk);)
        for (struct span message; websocket_next(&websocket, &chunk, NULL, &message); count++)
            assert_true(span_equals(message, expected));
    assert_int_equal(count, websocket.close == WEBSOCKET_OPEN);
    buffer_free(&websocket.message);
    return websocket.close;
}

TEST(each_form_of_length_is_read_at_every_chunk_boundary)
{
    static const size_t sizes[] = {1, 7, 8, 9, 125, 126, 300, 65535, 65536};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct span text = span_of_string(repeat('x', sizes[i]));
        struct buffer stream = {0};
        put_frame(&stream, 0x81, text);
        for (size_t way = 0; way <= (sizes[i] < 1000 ? stream.size : 15); way++)
            assert_int_equal(receive(&stream, way, text), WEBSOCKET_OPEN);
        buffer_free(&stream);
    }
}

static unsigned receive_in_three(struct span text, size_t first_cut, size_t second_cut)
{
    struct buffer stream = {0};
    struct cursor cursor = cursor_over(text);
    put_frame(&stream, 0x01, cursor_take(&cursor, first_cut));
    put_frame(&stream, 0x00, cursor_take(&cursor, second_cut - first_cut));
    put_frame(&stream, 0x80, cursor_take(&cursor, SIZE_MAX));
    unsigned code = receive(&stream, 0, text);
    buffer_free(&stream);
    return code;
}

TEST(text_may_be_cut_into_fragments_anywhere)
{
    struct span text = SPAN("aé€\xf4\x8f\xbf\xbf"
                            "0123456789😀");
    for (size_t first = 0; first <= text.size; first++)
        for (size_t second = first; second <= text.size; second++)
            assert_int_equal(receive_in_three(text, first, second), WEBSOCKET_OPEN);
}

TEST(a_bad_byte_is_found_wherever_it_stands)
{
    for (size_t at = 0; at < 19; at++) {
        for (size_t cut = 0; cut <= 19; cut++) {
            uint8_t text[] = "0123456789abcdefghi";
            text[at] = cut % 2 ? 0x80 : 0xe2;
            assert_int_equal(receive_in_three((struct span){text, 19}, cut, cut), 1007);
        }
    }
}

TEST(text_that_cannot_become_utf8_closes_before_its_last_fragment)
{
    check(SPAN("\x01\x81" MASK "\xf4"), "");
    check(SPAN("\x01\x81" MASK "\xf5"), "880203ef");
    check(SPAN("\x01\x81" MASK "\x80"), "880203ef");
    check(SPAN("\x01\x82" MASK "\xc3z"), "880203ef");
}

/* Or a message in fragments of one byte would take quadratic time. */
TEST(a_fragment_is_checked_once)
{
    struct outbox outbox = {0};
    struct websocket websocket = {.limit = LIMIT};
    struct cursor input = cursor_over(SPAN("\x01\x84" MASK "éa\xc3"));
    assert_false(websocket_next(&websocket, &input, &outbox, &(struct span){0}));
    assert_int_equal(websocket.checked, 3);
    buffer_free(&websocket.message);
}

TEST(only_the_close_codes_of_the_rfc_are_echoed)
{
    for (unsigned code = 0; code < 5100; code++) {
        bool is_valid = (code >= 1000 && code <= 1014 && (code < 1004 || code > 1006)) ||
                        code / 1000 == 3 || code / 1000 == 4;
        uint8_t stream[] = {0x88, 0x82, 0, 0, 0, 0, (uint8_t)(code >> 8), (uint8_t)code};
        char expected[16];
        snprintf(expected, sizeof expected, "8802%04x", is_valid ? code : 1002);
        check_way((struct span){stream, sizeof stream}, 0, expected);
    }
    check(SPAN("\x89\x82" MASK "\x03\xe8\x88\x81" MASK "\x03"), "8a0203e8880203ea");
    check(SPAN("\x88\x84" MASK "\x03\xe9é"), "880203e9");
    check(SPAN("\x88\x83" MASK "\x03\xe9\xc3"), "880203ef");
}

TEST(the_longest_ping_is_answered_whatever_the_limit)
{
    struct buffer stream = {0};
    struct transcript pong = {0};
    put_frame(&stream, 0x89, span_of_string(repeat('p', 125)));
    put_frame(&stream, 0x8a, SPAN("a pong"));
    put_frame(&stream, 0x81, SPAN("abcd"));
    transcribe(&pong, "<abcd>8a7d");
    for (int i = 0; i < 125; i++)
        transcribe(&pong, "70");
    check(buffer_span(&stream), pong.text);
    buffer_free(&stream);
}

TEST(a_pong_without_memory_closes_with_1011)
{
    allocations_fail(0, 1);
    check_way(SPAN("\x89\x80" MASK), 0, "880203f3");
}

TEST(a_close_frame_needs_no_memory_and_nothing_follows_it)
{
    struct websocket websocket = {.limit = LIMIT};
    struct outbox outbox = {.framing = OUTBOX_WEBSOCKET};
    struct cursor input = cursor_over(SPAN("\x81\x81" MASK "a"));
    struct span message;
    assert_true(websocket_next(&websocket, &input, &outbox, &message));
    assert_true(websocket_ping(&outbox));
    allocations_fail(0, SIZE_MAX);
    websocket_close(&websocket, &outbox, WEBSOCKET_GOING_AWAY);
    assert_null(websocket.message.bytes);
    allocations_restore();
    assert_true(send_message(&outbox, SPAN("late")));
    input.at = 0;
    assert_false(websocket_next(&websocket, &input, &outbox, &message));
    assert_true(span_equals(drain(&outbox), SPAN("\x89\0\x88\x02\x03\xe9")));
    buffer_free(&outbox.queue);
}
