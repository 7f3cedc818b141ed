/* The orchestrator's side of the state machine: what it may ask, and how its mistakes are met. */
#include "run/run.h"

#include "wire/text.h"

#include <inttypes.h>

/* The executor is not read while this much waits for the orchestrator. */
enum {
    PEER_BACKLOG_BYTES = 1 << 18
};

/* Rather than leave a request unanswered, give the connection up. */
static void check_sent(struct connection *connection, struct span id, bool sent)
{
    if (sent || rpc_send_no_memory(&connection->to_peer, id))
        return;
    connection->failed = true;
    if (connection->run)
        run_abort(connection, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
}

static void refuse(struct connection *connection, struct span id, const struct rpc_fault *fault)
{
    check_sent(connection, id, rpc_send_error(&connection->to_peer, id, fault, SPAN_EMPTY));
}

static bool execute(struct connection *connection, const struct rpc_message *message,
                    struct rpc_fault *fault)
{
    if (connection->run)
        return rpc_fail(fault, RPC_BUSY,
                        "busy: a connection has one run at a time; wait, or open another");
    return run_start(connection, message, fault);
}

static bool describe(struct connection *connection, const struct rpc_message *message,
                     struct rpc_fault *fault)
{
    struct buffer body = {0};
    buffer_put(&body, SPAN("{\"protocol_version\":1,\"limits\":"));
    limits_put(&body, connection->limits);
    buffer_put(&body, connection->host->describe(connection->self));
    buffer_put(&body, SPAN("}"));

    bool fits = body.size <= connection->limits->of[LIMIT_MESSAGE_BYTES] - RPC_ENVELOPE_ROOM;
    if (fits)
        check_sent(connection, message->id,
                   !body.failed && rpc_send_response(&connection->to_peer, message->id, RPC_RESULT,
                                                     buffer_span(&body)));
    buffer_free(&body);
    return fits || rpc_fail(fault, RPC_TOO_LARGE,
                            "the description is too large; raise --max-message-bytes");
}

static bool serve_request(struct connection *connection, const struct rpc_message *message,
                          struct rpc_fault *fault)
{
    if (text_is(message->method, "execute"))
        return execute(connection, message, fault);
    if (text_is(message->method, "describe"))
        return describe(connection, message, fault);
    return rpc_fail(fault, RPC_UNKNOWN_METHOD,
                    "unknown method: the requests are execute and describe, "
                    "and cancel is a notification");
}

/* JSON-RPC forbids answering a notification, even a bad one. */
static void serve_notification(struct connection *connection, const struct rpc_message *message)
{
    static const struct field field = {"id", FIELD_NUMBER | FIELD_STRING};
    struct span id;
    if (connection->run && text_is(message->method, "cancel") &&
        fields_pick(message->body, &field, 1, &id).fault <= FIELDS_UNKNOWN &&
        rpc_id_equals(&connection->run->id, id))
        connection_stop(connection, "the orchestrator asked for it");
}

void connection_on_message(struct connection *connection, struct span bytes)
{
    struct rpc_message message;
    struct rpc_fault fault;
    if (connection->failed)
        return;
    if (!rpc_decode(bytes, &message, &fault)) {
        refuse(connection, message.id, &fault);
        if (connection->run) /* or a NaN in a tool's result would stall the run to its deadline */
            calls_fail_one(connection, message.answered, &fault);
    } else if (message.kind == RPC_REQUEST) {
        if (!serve_request(connection, &message, &fault))
            refuse(connection, message.id, &fault);
    } else if (message.kind == RPC_NOTIFICATION) {
        serve_notification(connection, &message);
    } else if (connection->run) {
        calls_answer(connection, &message);
    }
}

/* The lost message may have been any call's answer, so they all fail. */
static void lose_message(struct connection *connection, const struct rpc_fault *fault)
{
    refuse(connection, RPC_NULL_ID, fault);
    if (connection->run)
        calls_fail_all(connection, fault);
}

void connection_on_oversized(struct connection *connection)
{
    struct rpc_fault fault;
    rpc_fail(&fault, RPC_TOO_LARGE,
             "message too large: the limit is %" PRIu64 " bytes; raise --max-message-bytes",
             connection->limits->of[LIMIT_MESSAGE_BYTES]);
    lose_message(connection, &fault);
}

void connection_on_no_memory(struct connection *connection)
{
    static const struct rpc_fault fault = {RPC_INTERNAL_ERROR, RPC_NO_MEMORY};
    lose_message(connection, &fault);
}

void connection_on_bad_header(struct connection *connection, const char *reason)
{
    struct rpc_fault fault;
    rpc_fail(&fault, RPC_PARSE_ERROR, "bad frame header: %s", reason);
    refuse(connection, RPC_NULL_ID, &fault);
    connection_stop(connection, "the connection ended on a bad frame header");
}

void connection_on_end_of_input(struct connection *connection)
{
    connection->input_ended = true;
    if (connection->run && connection->run->outstanding > 0)
        connection_stop(connection, RUN_INPUT_ENDED);
}

void connection_stop(struct connection *connection, const char *reason)
{
    if (connection->run)
        run_abort(connection, RPC_CANCELLED, "cancelled: %s", reason);
}

bool connection_is_backlogged(const struct connection *connection)
{
    const struct run *run = connection->run;
    return run && run->phase == RUN_RUNNING &&
           outbox_pending(&run->to_executor).size > 2 * connection->limits->of[LIMIT_MESSAGE_BYTES];
}

/*
 * The orchestrator is read long after the executor no longer is, so that it can finish writing a
 * large answer before it reads. Only replies to its own requests can fill the queue this far.
 */
bool connection_wants_peer_input(const struct connection *connection)
{
    uint64_t most = 4 * (PEER_BACKLOG_BYTES + connection->limits->of[LIMIT_MESSAGE_BYTES]);
    return outbox_pending(&connection->to_peer).size <= most &&
           !connection_is_backlogged(connection);
}

bool connection_wants_executor_input(const struct connection *connection)
{
    return outbox_pending(&connection->to_peer).size <= PEER_BACKLOG_BYTES;
}

void connection_free(struct connection *connection)
{
    connection_stop(connection, "the orchestrator went away");
    outbox_free(&connection->to_peer);
}
