/* An open WebSocket. The frames here are masked with zeros, so that they can be read. */
#include "support.h"

#include "wire/websocket.h"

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
