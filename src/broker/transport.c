#include "broker/transport.h"

#include <inttypes.h>

static void lose_oversized(struct job *job)
{
    struct fault fault;
    fault_set(&fault, RPC_TOO_LARGE,
              "message too large: the limit is %" PRIu64 " bytes; raise --max-message-bytes",
              job->service->settings->limits.of[LIMIT_MESSAGE_BYTES]);
    connection_lose_message(&job->connection, &fault);
}

MUST_USE static const char *feed_frames(struct inbox *inbox, struct job *job, struct cursor *input)
{
    struct fault fault = {RPC_INTERNAL_ERROR, RPC_NO_MEMORY};
    for (struct span message;; job_settle(job)) {
        switch (inbox_next(inbox, input, &message)) {
        case INBOX_MORE:
            return NULL;
        case INBOX_MESSAGE:
            connection_hear(&job->connection, message);
            break;
        case INBOX_OVERSIZED:
            lose_oversized(job);
            break;
        case INBOX_NO_MEMORY:
            connection_lose_message(&job->connection, &fault);
            break;
        case INBOX_BROKEN:
            fault_set(&fault, RPC_PARSE_ERROR, "bad frame header: %s", inbox->parser.fault);
            connection_lose_message(&job->connection, &fault);
            return "bad frame header";
        }
    }
}

const char *transport_feed(struct transport *transport, struct job *job, struct cursor *input)
{
    if (!transport->is_websocket)
        return feed_frames(&transport->inbox, job, input);
    struct websocket *websocket = &transport->websocket;
    transport->heard_ms = job->connection.now_ms;
    transport->is_pinged = false;
    for (struct span message;
         websocket_next(websocket, input, &job->connection.to_peer, &message);) {
        transport->active_ms = job->connection.now_ms;
        connection_hear(&job->connection, message);
        job_settle(job);
    }
    if (!websocket->is_too_large)
        return websocket->close == WEBSOCKET_OPEN ? NULL : "the WebSocket closed";
    lose_oversized(job);
    return "a message was too large";
}

/* A timer of 0 is off. */
static bool has_passed(struct job *job, uint64_t since_ms, uint64_t span_ms)
{
    return span_ms > 0 && loop_is_due(&job->service->loop, since_ms + span_ms);
}

const char *transport_check_timers(struct transport *transport, struct job *job)
{
    const struct settings *settings = job->service->settings;
    if (!transport->is_websocket)
        return NULL;
    if (!transport->is_pinged && has_passed(job, transport->heard_ms, settings->ping_ms)) {
        transport->is_pinged = true;
        transport->heard_ms = job->connection.now_ms;
        job->connection.failed |= !websocket_ping(&job->connection.to_peer);
    }
    if (transport->is_pinged && has_passed(job, transport->heard_ms, settings->ping_ms))
        return "no answer to a ping";
    bool is_idle = !job->connection.run && has_passed(job, transport->active_ms, settings->idle_ms);
    return is_idle ? "idle" : NULL;
}

bool transport_is_in_frame(const struct transport *transport)
{
    const struct frame_parser *parser = &transport->inbox.parser;
    return parser->state != FRAME_SKIPPING &&
           (parser->state != FRAME_IN_NAME || parser->name_size > 0 || parser->has_length);
}

void transport_free(struct transport *transport)
{
    inbox_free(&transport->inbox);
    buffer_free(&transport->websocket.message);
}
