/* The WebSocket transport: the handshake, the timers that reap a peer, and an orderly close. */
#include "broker/peer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Closing with input unread resets the connection, and the peer might never see why. */
enum {
    LINGER_MS = 5000,
    QUIET_MS = 1000,
};

static void close_with(struct peer *peer, enum websocket_close code, const char *reason)
{
    peer->active_ms = loop_now_ms();
    peer_begin_closing(peer, reason, peer->active_ms + LINGER_MS);
    if (peer->socket.websocket.context)
        websocket_close(&peer->socket.websocket, code);
}

static void hang_up(struct peer *peer, const char *reason)
{
    close_with(peer, peer->connection.failed ? WEBSOCKET_NO_MEMORY : WEBSOCKET_GOING_AWAY, reason);
}

static void deliver(void *receiver, struct span message)
{
    struct peer *peer = receiver;
    peer->active_ms = loop_now_ms();
    connection_on_message(&peer->connection, message);
}

static bool could_run(struct broker *broker)
{
    return broker->run_count < broker->config->max_runs && pool_is_healthy(&broker->pool) &&
           audit_is_working(&broker->audit);
}

static enum http_verdict judge(struct peer *peer, struct cursor *input)
{
    struct broker *broker = peer->broker;
    enum http_verdict verdict = http_read(peer->socket.request, input, &broker->listener.token);
    bool is_full = broker->open_count >= broker->listener.max_open;
    if (verdict == HTTP_HEALTHY)
        return !is_full && could_run(broker) ? HTTP_HEALTHY : HTTP_UNHEALTHY;
    return verdict == HTTP_UPGRADE && is_full ? HTTP_FULL : verdict;
}

static void shake_hands(struct peer *peer, struct cursor *input)
{
    enum http_verdict verdict = judge(peer, input);
    if (verdict == HTTP_INCOMPLETE)
        return;
    if (verdict >= HTTP_MALFORMED)
        audit_refusal(&peer->broker->audit, peer->subject.connection, peer->address,
                      http_status(verdict));
    bool answered = http_answer(&peer->connection.to_peer, verdict, peer->socket.request->key);
    free(peer->socket.request);
    peer->socket.request = NULL;

    peer->socket.websocket = (struct websocket){
        .limit = peer->broker->config->limits.of[LIMIT_MESSAGE_BYTES],
        .outbox = &peer->connection.to_peer,
        .deliver = deliver,
        .receiver = peer,
    };
    if (answered && verdict == HTTP_UPGRADE && websocket_open(&peer->socket.websocket))
        peer_open(peer);
    else
        hang_up(peer, "refused");
}

static void feed(struct peer *peer, struct span bytes)
{
    struct cursor input = cursor_over(bytes);
    peer->socket.heard_ms = loop_now_ms();
    peer->socket.is_pinged = false;
    if (peer->state == PEER_HANDSHAKE)
        shake_hands(peer, &input);
    if (peer->state != PEER_OPEN)
        return;
    enum websocket_close code = websocket_read(&peer->socket.websocket, &input);
    if (code == WEBSOCKET_TOO_LARGE)
        connection_on_oversized(&peer->connection);
    if (code != WEBSOCKET_OPEN)
        close_with(peer, code,
                   code == WEBSOCKET_TOO_LARGE ? "a message was too large"
                                               : "the WebSocket closed");
}

static void end_input(struct peer *peer)
{
    peer->state = PEER_GONE;
}

/* A timer of 0 is off. */
static bool has_passed(struct peer *peer, uint64_t since_ms, uint64_t span_ms)
{
    return span_ms > 0 && loop_is_due(&peer->broker->loop, since_ms + span_ms);
}

static void tend(struct peer *peer)
{
    const struct config *config = peer->broker->config;
    if (connection_is_backlogged(&peer->connection)) /* we aren't listening, so it isn't silent */
        peer->socket.heard_ms = loop_now_ms();
    if (!peer->socket.is_pinged && has_passed(peer, peer->socket.heard_ms, config->ping_ms)) {
        peer->socket.is_pinged = true;
        peer->socket.heard_ms = loop_now_ms();
        peer->connection.failed |= !websocket_ping(&peer->socket.websocket);
    }
    if (peer->socket.is_pinged && has_passed(peer, peer->socket.heard_ms, config->ping_ms))
        hang_up(peer, "no answer to a ping");
    else if (!peer->connection.run && has_passed(peer, peer->active_ms, config->idle_ms))
        hang_up(peer, "idle");
}

/* A proxy takes our end of stream for the end, and would reset a peer that is in mid-message. */
static void finished(struct peer *peer)
{
    if (peer->socket.websocket.verdict == WEBSOCKET_TOO_LARGE &&
        !has_passed(peer, peer->active_ms, QUIET_MS))
        return;
    if (!peer->socket.is_shut)
        shutdown(peer->input.fd, SHUT_WR);
    peer->socket.is_shut = true;
}

static void free_socket(struct peer *peer)
{
    if (peer->socket.request && peer->socket.request->size > 0)
        audit_refusal(&peer->broker->audit, peer->subject.connection, peer->address,
                      "unfinished handshake");
    free(peer->socket.request);
    websocket_free(&peer->socket.websocket);
}

void socket_open(struct broker *broker, int fd, const char *address)
{
    static const struct transport socket = {feed, end_input, tend, hang_up, finished, free_socket};
    struct peer *peer = peer_new(broker, &socket, fd, -1);
    if (!peer) {
        close(fd);
        return;
    }
    snprintf(peer->address, sizeof peer->address, "%s", address);
    peer->due_ms = loop_now_ms() + broker->config->handshake_ms;
    peer->socket.request = calloc(1, sizeof *peer->socket.request);
    if (!peer->socket.request)
        peer->state = PEER_GONE;
    peer_settle(peer);
}
