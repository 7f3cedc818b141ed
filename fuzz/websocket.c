/*
 * The HTTP upgrade and the WebSocket behind it, against a reading of RFC 6455 that has the whole
 * stream before it. Every message is echoed. The token is "secret".
 * Input: a line "LIMIT CHUNK SPARED FAILING NEEDS_TOKEN SKIP_HANDSHAKE", then the client's bytes.
 */
#include "wire/websocket.h"

#include "model/handshake.h"
#include "model/message.h"
#include "support/heap.h"
#include "support/wslay.h"
#include "wire/base64.h"
#include "wire/http.h"

#include <sha1.h>
#include <stdlib.h>

enum opcode {
    CONTINUATION = 0,
    TEXT = 1,
    CLOSE = 8,
    PING = 9,
    PONG = 10,
};

struct forecast {
    struct tape messages, pings, joined;
    bool is_fragmented;
    bool must_close;
    bool may_omit_code; /* because the client did */
    bool may_close; /* the input ends within a frame or a message, whose fault may show already */
};

/* False if the stream ends within the frame. */
static bool take_client_frame(struct cursor *stream, size_t *width, struct tape *payload)
{
    int short_size = cursor_next(stream) & 127;
    uint64_t size = short_size < 126 ? (uint64_t)short_size : 0;
    *width = short_size < 126 ? 0 : short_size == 126 ? 2 : 8;
    for (size_t i = 0; i < *width; i++)
        size = size << 8 | (uint8_t)cursor_next(stream);
    struct span mask = cursor_take(stream, 4);
    if (mask.size < 4 || size > cursor_left(stream))
        return false;
    *payload = tape_new(size);
    tape_put(payload, cursor_take(stream, size));
    for (size_t i = 0; i < size; i++)
        payload->bytes[i] ^= mask.bytes[i % 4];
    return true;
}

/* False if the frame ends the connection. */
static bool predict_frame(struct forecast *forecast, int first, struct span payload, size_t limit)
{
    bool is_final = first & 128;
    int opcode = first & 127; /* with the reserved bits, which must be 0 */
    forecast->may_omit_code = opcode == CLOSE && is_final && payload.size == 0;
    if (opcode == PING || opcode == PONG) {
        if (opcode == PING)
            tape_put_record(&forecast->pings, payload);
        return is_final && payload.size <= 125;
    }
    tape_put(&forecast->joined, payload);
    if (opcode != (forecast->is_fragmented ? CONTINUATION : TEXT) ||
        forecast->joined.size > limit || (is_final && !is_utf8(tape_span(&forecast->joined))))
        return false;
    forecast->is_fragmented = !is_final;
    if (is_final) {
        tape_put_record(&forecast->messages, tape_span(&forecast->joined));
        forecast->joined.size = 0;
    }
    return true;
}

static struct forecast predict(struct cursor stream, size_t limit)
{
    struct forecast forecast = {.messages = tape_new(stream.size),
                                .pings = tape_new(stream.size),
                                .joined = tape_new(stream.size)};
    while (cursor_left(&stream) > 0 && !forecast.must_close && !forecast.may_close) {
        int first = cursor_next(&stream);
        bool is_masked = cursor_peek(&stream) >= 128;
        struct tape payload;
        size_t width;
        if (!take_client_frame(&stream, &width, &payload))
            forecast.may_close = true;
        else if (!is_masked || (width > 0 && payload.size < (width == 2 ? 126 : 65536)))
            forecast.must_close = true;
        else
            forecast.must_close = !predict_frame(&forecast, first, tape_span(&payload), limit);
    }
    forecast.may_close |= forecast.must_close || !is_utf8(tape_span(&forecast.joined));
    return forecast;
}

struct session {
    size_t limit;
    struct http_token token;
    enum http_verdict verdict;
    size_t head_size;
    enum websocket_close close;
    bool is_undecided; /* wslay checks the reason in a close frame unevenly while it comes in pieces
                        */

    struct http_request *request;
    struct websocket websocket;
    struct outbox outbox;
    struct tape messages, echoed, output;
};

static void echo(void *receiver, struct span message)
{
    struct session *session = receiver;
    tape_put_record(&session->messages, message);
    if (outbox_send(&session->outbox, &message, 1))
        tape_put_record(&session->echoed, message);
}

static void check_upgrade(const struct session *session, struct span answer)
{
    struct span head = {session->request->head, session->request->size};
    struct span key = session->request->key;
    REQUIRE(key.size == 24 && span_lies_in(key, head));
    REQUIRE(head.size == session->head_size && span_ends(head, SPAN("\r\n\r\n")));
    REQUIRE(span_begins(answer, SPAN("HTTP/1.1 101 ")) && span_ends(answer, SPAN("\r\n\r\n")));

    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1_CTX hash;
    SHA1Init(&hash);
    SHA1Update(&hash, key.bytes, key.size);
    SHA1Update(&hash, (const uint8_t *)"258EAFA5-E914-47DA-95CA-C5AB0DC85B11", 36);
    SHA1Final(digest, &hash);
    struct buffer proof = {.bytes = scratch_take(32), .capacity = 32};
    REQUIRE(base64_put_decoded(&proof, handshake_header(answer, "sec-websocket-accept")));
    REQUIRE(span_equals(buffer_span(&proof), (struct span){digest, sizeof digest}));
}

static void check_refusal(enum http_verdict verdict, struct span answer)
{
    REQUIRE(span_begins(answer, SPAN("HTTP/1.1 ")));
    REQUIRE(span_begins(span_from(answer, 9), span_of_string(http_status(verdict))));
    struct cursor length = cursor_over(handshake_header(answer, "content-length"));
    struct span head = span_slice(answer, 0, answer.size - take_number(&length));
    REQUIRE(span_ends(head, SPAN("\r\n\r\n")));
}

static void shake_hands(struct session *session, struct cursor *chunk)
{
    session->verdict = http_read(session->request, chunk, &session->token);
    session->head_size += chunk->at;
    REQUIRE(session->verdict != HTTP_INCOMPLETE || cursor_left(chunk) == 0);
    if (session->verdict == HTTP_INCOMPLETE)
        return;
    bool answered = http_answer(&session->outbox, session->verdict, session->request->key);
    struct span answer = outbox_pending(&session->outbox);
    if (!answered)
        REQUIRE(heap_failures() > 0 && answer.size == 0);
    else if (session->verdict == HTTP_UPGRADE)
        check_upgrade(session, answer);
    else
        check_refusal(session->verdict, answer);
    outbox_consume(&session->outbox, answer.size);
    if (session->verdict == HTTP_UPGRADE && !(answered && websocket_open(&session->websocket)))
        session->close = WEBSOCKET_NO_MEMORY;
}

static void read_frames(struct session *session, struct cursor *chunk)
{
    session->close = websocket_read(&session->websocket, chunk);
    if (session->close == WEBSOCKET_OPEN) {
        REQUIRE(cursor_left(chunk) == 0);
    } else {
        websocket_close(&session->websocket, session->close);
        struct span late = SPAN("late");
        REQUIRE(outbox_send(&session->outbox, &late, 1) && websocket_ping(&session->websocket));
    }
    /* A ping is six bytes on the wire, and a queued pong until the chunk has been read. */
    REQUIRE(heap_peak() <= 32768 + session->limit * 3 + 32 * chunk->size);

    tape_put(&session->output, outbox_pending(&session->outbox));
    outbox_consume(&session->outbox, outbox_pending(&session->outbox).size);
    outbox_trim(&session->outbox);
    (void)heap_peak();
    REQUIRE(heap_held() <= 32768 + session->limit * 3 / 2 || session->close != WEBSOCKET_OPEN ||
            heap_failures() > 0);
}

static bool has_right_code(const struct session *session, const struct forecast *forecast,
                           struct span payload)
{
    if (payload.size < 2)
        return payload.size == 0 && forecast->may_omit_code;
    return session->close == WEBSOCKET_PROTOCOL_ERROR ||
           payload.bytes[0] * 256U + payload.bytes[1] == session->close;
}

static void check_output(const struct session *session, const struct forecast *forecast)
{
    struct tape echoes = tape_new(2 * session->output.size);
    struct tape pongs = tape_new(2 * session->output.size);
    int opcode = TEXT;
    for (struct cursor stream = cursor_over(tape_span(&session->output));
         cursor_left(&stream) > 0;) {
        REQUIRE(opcode != CLOSE);
        struct span payload = message_take_websocket_frame(&stream, &opcode);
        if (opcode == TEXT || opcode == PONG)
            tape_put_record(opcode == TEXT ? &echoes : &pongs, payload);
        else
            REQUIRE(opcode == CLOSE &&
                    (has_right_code(session, forecast, payload) || heap_failures() > 0));
    }
    REQUIRE(span_equals(tape_span(&echoes), tape_span(&session->echoed)));
    REQUIRE(span_begins(tape_span(&forecast->pings), tape_span(&pongs)));
    if (session->close == WEBSOCKET_OPEN)
        REQUIRE(opcode != CLOSE && pongs.size == forecast->pings.size);
    else
        REQUIRE(opcode == CLOSE || heap_failures() > 0);
}

static void check_frames(struct session *session, struct cursor stream)
{
    cursor_take(&stream, session->head_size);
    struct forecast forecast = predict(stream, session->limit);
    REQUIRE(span_begins(tape_span(&forecast.messages), tape_span(&session->messages)));
    if (session->close == WEBSOCKET_OPEN || heap_failures() == 0) {
        REQUIRE(session->messages.size == forecast.messages.size);
        REQUIRE(session->close == WEBSOCKET_OPEN ? !forecast.must_close : forecast.may_close);
    }
    check_output(session, &forecast);
    session->is_undecided = forecast.may_close && !forecast.must_close;
}

static void serve(struct session *session, struct chunker chunker)
{
    struct cursor stream = chunker.input;
    session->request = __real_calloc(1, sizeof *session->request);
    session->websocket = (struct websocket){
        .limit = session->limit, .outbox = &session->outbox, .deliver = echo, .receiver = session};
    session->messages = tape_new(stream.size);
    session->echoed = tape_new(stream.size);
    session->output = tape_new(stream.size + 8);
    if (session->verdict == HTTP_UPGRADE && !websocket_open(&session->websocket))
        session->close = WEBSOCKET_NO_MEMORY;

    for (struct cursor chunk; chunker_next(&chunker, &chunk);) {
        if (session->verdict == HTTP_INCOMPLETE)
            shake_hands(session, &chunk);
        if (session->verdict == HTTP_UPGRADE && session->close == WEBSOCKET_OPEN)
            read_frames(session, &chunk);
    }
    if (session->verdict == HTTP_UPGRADE)
        check_frames(session, stream);
    websocket_free(&session->websocket);
    /* wslay 1.1.1 loses the two blocks of a control frame if it has no memory to queue them. */
    REQUIRE(wslay_reclaim() <= 2 * heap_failures());
    outbox_free(&session->outbox);
    __real_free(session->request);
    (void)heap_peak();
}

void fuzz_one(struct cursor input)
{
    wslay_use_wrapped_heap();
    struct cursor settings = cursor_over(take_line(&input));
    struct session whole = {.limit = take_number(&settings)};
    uint32_t chunk_size = 1 + take_number(&settings);
    uint32_t spared = take_number(&settings), failing = take_number(&settings);
    if (take_number(&settings) > 0)
        whole.token = http_token_from(SPAN("secret"));
    if (take_number(&settings) > 0)
        whole.verdict = HTTP_UPGRADE;
    struct session cut = whole;
    enum http_verdict expected = whole.verdict;
    if (expected == HTTP_INCOMPLETE)
        expected = handshake_predict(span_from((struct span){input.bytes, input.size}, input.at),
                                     whole.token.required);

    serve(&whole, (struct chunker){.input = input});
    heap_fail(spared, failing);
    serve(&cut, (struct chunker){.input = input, .most = chunk_size});
    REQUIRE(cut.verdict == whole.verdict && cut.head_size == whole.head_size);
    REQUIRE(cut.close == whole.close || whole.is_undecided || heap_failures() > 0);
    REQUIRE(whole.verdict == expected);
}
