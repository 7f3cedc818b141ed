/* The request that opens a connection. */
#include "support.h"

#include "wire/http.h"

#define HOST "Host: h\r\n"
#define ASKS "Connection: keep-alive, Upgrade\r\nupgrade: WebSocket\r\n"
#define VERSION "Sec-WebSocket-Version: 13\r\n"
#define KEY "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"
#define UPGRADE "GET /any HTTP/1.1\r\n" HOST ASKS VERSION KEY

static enum http_verdict judge(struct span text, size_t way, const char *secret)
{
    struct http_token token =
        secret ? http_token_from(span_of_string(secret)) : (struct http_token){0};
    struct http_request request = {0};
    enum http_verdict verdict = HTTP_INCOMPLETE;
    struct chunks chunks = {.input = text, .way = way};
    for (struct cursor chunk; chunks_next(&chunks, &chunk);)
        if (verdict == HTTP_INCOMPLETE)
            verdict = http_read(&request, &chunk, &token);
    return verdict;
}

static void check(const char *secret, const char *head, enum http_verdict expected)
{
    struct span text = json("%s\r\n", head);
    for (size_t way = 0; way < chunks_count_ways(text); way++)
        if (judge(text, way, secret) != expected)
            fail_msg("verdict %d, not %d, for %s", judge(text, way, secret), expected, head);
}

/* The key and its answer are the example in RFC 6455, section 1.3. */
TEST(an_upgrade_is_accepted_and_leaves_what_follows)
{
    check(NULL, UPGRADE, HTTP_UPGRADE);
    struct http_request request = {0};
    struct outbox outbox = {0};
    struct cursor input = cursor_over(SPAN(UPGRADE "\r\nrest"));
    assert_int_equal(http_read(&request, &input, &(struct http_token){0}), HTTP_UPGRADE);
    assert_int_equal(cursor_left(&input), 4);
    assert_true(http_answer(&outbox, HTTP_UPGRADE, &request));
    const char *answer = string_of(drain(&outbox));
    assert_contains(answer, SPAN("Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"));
    buffer_free(&outbox.queue);
}

TEST(only_the_whole_token_opens)
{
    check("secret", UPGRADE "Authorization: Bearer secret\r\n", HTTP_UPGRADE);
    check("secret", UPGRADE "authorization:bearer  secret \r\n", HTTP_UPGRADE);
    check("secret", UPGRADE, HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: Bearer\r\n", HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: Bearer secre\r\n", HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: Bearer secret x\r\n", HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: Bearer Secret\r\n", HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: Basic secret\r\n", HTTP_NO_TOKEN);
    check("secret", UPGRADE "Authorization: x\r\nAuthorization: Bearer secret\r\n", HTTP_MALFORMED);
}

TEST(any_origin_is_refused)
{
    check(NULL, UPGRADE "oRiGiN:\r\n", HTTP_FROM_BROWSER);
    check("secret", UPGRADE "Authorization: Bearer secret\r\nOrigin: null\r\n", HTTP_FROM_BROWSER);
    check(NULL, "GET /healthz HTTP/1.1\r\nOrigin: null\r\n", HTTP_FROM_BROWSER);
}

TEST(health_needs_no_token_and_never_upgrades)
{
    check("secret", "GET /healthz?a HTTP/1.0\r\n", HTTP_HEALTHY);
    check("secret", "GET /healthz HTTP/1.1\r\n" HOST ASKS VERSION KEY, HTTP_HEALTHY);
    check("secret", "GET /healthz/ HTTP/1.1\r\n", HTTP_NO_TOKEN);
}

TEST(other_requests_are_refused)
{
    check(NULL, "POST / HTTP/1.1\r\n" HOST, HTTP_WRONG_METHOD);
    check(NULL, "GET / HTTP/1.1\r\n" HOST, HTTP_NOT_WEBSOCKET);
    check(NULL, "GET / HTTP/1.1\r\n" HOST ASKS KEY "Sec-WebSocket-Version: 8\r\n",
          HTTP_NOT_WEBSOCKET);
    check(NULL, "GET / HTTP/1.0\r\n" HOST ASKS VERSION KEY, HTTP_MALFORMED);
    check(NULL, "GET / HTTP/1.1\r\n" ASKS VERSION KEY, HTTP_MALFORMED);
    check(NULL, "GET / HTTP/1.1\r\n" HOST ASKS VERSION "Sec-WebSocket-Key: Zw==\r\n",
          HTTP_MALFORMED);
    check(NULL, "GET /\r\n", HTTP_MALFORMED);
    check(NULL, "\x16\x03\x01", HTTP_MALFORMED);
    check(NULL, UPGRADE KEY, HTTP_MALFORMED);
    check(NULL, UPGRADE "Origin : null\r\n", HTTP_MALFORMED);
    check(NULL, UPGRADE " folded: x\r\n", HTTP_MALFORMED);
    check(NULL, UPGRADE "X: y\nOrigin: null\r\n", HTTP_MALFORMED);
    check(NULL, UPGRADE "Content-Length: 1\r\n", HTTP_MALFORMED);
    check(NULL, UPGRADE "Transfer-Encoding: chunked\r\n", HTTP_MALFORMED);
}

TEST(the_head_is_bounded)
{
    size_t room = HTTP_MAX_REQUEST_BYTES - strlen(UPGRADE "X:\r\n\r\n");
    assert_int_equal(judge(json(UPGRADE "X:%s\r\n\r\n", repeat('x', room)), 0, NULL), HTTP_UPGRADE);
    assert_int_equal(judge(json(UPGRADE "X:%s\r\n\r\n", repeat('x', room + 1)), 0, NULL),
                     HTTP_TOO_LONG);
}

TEST(every_other_answer_states_its_true_length)
{
    struct outbox outbox = {0};
    for (enum http_verdict verdict = HTTP_HEALTHY; verdict <= HTTP_FULL; verdict++) {
        assert_true(http_answer(&outbox, verdict, &(struct http_request){0}));
        const char *answer = string_of(drain(&outbox));
        size_t size = strlen(strstr(answer, "\r\n\r\n") + 4);
        assert_contains(answer, json("HTTP/1.1 %s\r\n", http_status(verdict)));
        assert_contains(answer, json("Content-Length: %zu\r\n", size));
    }
    buffer_free(&outbox.queue);
}
