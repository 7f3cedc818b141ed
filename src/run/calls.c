/* Tool calls in flight. The orchestrator sees only the broker's ids, which never repeat. */
#include "run/run.h"

#include "wire/ascii.h"
#include "wire/text.h"

#include <inttypes.h>

static void record(struct connection *connection, const struct call *call, const char *outcome,
                   size_t answer_bytes, uint64_t now)
{
    struct call_record entry = {&call->tool, outcome, call->args_bytes, answer_bytes,
                                now - call->began_ms};
    connection->host->record_call(connection->self, &entry);
}

static void close_call(struct connection *connection, struct call *call, const char *outcome,
                       size_t answer_bytes)
{
    record(connection, call, outcome, answer_bytes, run_update_clock(connection));
    call->id = 0;
    connection->run->outstanding--;
}

static void check_sent(struct connection *connection, bool sent)
{
    if (!sent)
        run_abort(connection, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
}

static bool send_fault(struct run *run, const struct call *call, const struct rpc_fault *fault)
{
    return rpc_send_error(&run->to_executor, rpc_id_span(&call->inner_id), fault, SPAN_EMPTY);
}

static struct call *find_call(struct run *run, uint64_t id)
{
    for (size_t i = 0; i < CONNECTION_MAX_OUTSTANDING; i++)
        if (run->calls[i].id == id)
            return &run->calls[i];
    return NULL;
}

/* The name goes out as the text that was checked, whichever way the executor spelled it. */
static void forward(struct connection *connection, struct call *call, struct span args)
{
    call->id = ++connection->last_call_id;
    connection->run->outstanding++;

    struct rpc_id id = rpc_id_from_count(call->id);
    struct buffer params = {0};
    buffer_put(&params, SPAN("{\"tool\":\""));
    text_put_escaped(&params, tool_name_span(&call->tool));
    buffer_put(&params, SPAN("\",\"args\":"));
    buffer_put(&params, args);
    buffer_put(&params, SPAN("}"));
    bool sent = !params.failed && rpc_send_request(&connection->to_peer, rpc_id_span(&id),
                                                   "call_tool", buffer_span(&params));
    buffer_free(&params);
    check_sent(connection, sent);
}

static void refuse(struct connection *connection, const struct call *call)
{
    static const struct rpc_fault unknown = {RPC_UNKNOWN_METHOD,
                                             "unknown tool: it is not among this run's tools"};
    record(connection, call, "refused", 0, call->began_ms);
    check_sent(connection, send_fault(connection->run, call, &unknown));
}

void calls_open(struct connection *connection, struct span inner_id, struct span tool,
                struct span args)
{
    struct run *run = connection->run;
    struct call *call = find_call(run, 0);
    /* An answer that it has not read still counts as outstanding to an honest engine. */
    if (!call || outbox_pending(&run->to_executor).size >
                     (CONNECTION_MAX_OUTSTANDING + 2) * run_limit(run, LIMIT_MESSAGE_BYTES)) {
        run_abort(connection, RPC_PROTOCOL_BROKEN,
                  "the executor broke the protocol: more than %d tool calls outstanding",
                  CONNECTION_MAX_OUTSTANDING);
        return;
    }
    if (run->usage.tool_calls == run_limit(run, LIMIT_TOOL_CALLS)) {
        run_abort(connection, RPC_TOO_MANY_CALLS,
                  "too many tool calls: the limit is %" PRIu64
                  "; raise max_tool_calls (--max-tool-calls)",
                  run->usage.tool_calls);
        return;
    }
    run->usage.tool_calls++;
    call->inner_id = rpc_id_copy(inner_id);
    call->args_bytes = args.size;
    call->began_ms = run_update_clock(connection);

    if (!tool_name_decode(&call->tool, tool) || !request_allows_tool(&run->request, &call->tool))
        refuse(connection, call);
    else if (connection->input_ended)
        connection_stop(connection, RUN_INPUT_ENDED);
    else
        forward(connection, call, args);
}

static struct call *find_answered_call(struct run *run, struct span answer_id)
{
    struct cursor cursor = cursor_over(answer_id);
    uint64_t id = 0;
    while (cursor.at < 18 && ascii_is_digit(cursor_peek(&cursor)))
        id = id * 10 + (uint64_t)(cursor_next(&cursor) - '0');
    return id > 0 && cursor_left(&cursor) == 0 ? find_call(run, id) : NULL;
}

/* An answer to no call in flight is late, and is dropped. */
void calls_answer(struct connection *connection, const struct rpc_message *answer)
{
    static const struct rpc_fault too_large = {
        RPC_TOO_LARGE, "message too large: the tool's answer exceeds this run's max_message_bytes"};
    struct run *run = connection->run;
    struct call *call = find_answered_call(run, answer->id);
    if (!call || run->phase != RUN_RUNNING)
        return;
    bool fits = answer->body.size <= run_limit(run, LIMIT_MESSAGE_BYTES);
    close_call(connection, call, fits && answer->kind == RPC_RESULT ? "result" : "error",
               answer->body.size);
    bool sent = fits ? rpc_send_response(&run->to_executor, rpc_id_span(&call->inner_id),
                                         answer->kind, answer->body)
                     : send_fault(run, call, &too_large);
    check_sent(connection, sent);
}

static void fail_call(struct connection *connection, struct call *call,
                      const struct rpc_fault *fault)
{
    close_call(connection, call, "error", 0);
    check_sent(connection, send_fault(connection->run, call, fault));
}

void calls_fail_one(struct connection *connection, struct span id, const struct rpc_fault *fault)
{
    struct call *call = find_answered_call(connection->run, id);
    if (call)
        fail_call(connection, call, fault);
}

void calls_fail_all(struct connection *connection, const struct rpc_fault *fault)
{
    for (size_t i = 0; connection->run && i < CONNECTION_MAX_OUTSTANDING; i++)
        if (connection->run->calls[i].id != 0)
            fail_call(connection, &connection->run->calls[i], fault);
}

void calls_abandon(struct connection *connection)
{
    run_update_clock(connection);
    for (size_t i = 0; i < CONNECTION_MAX_OUTSTANDING; i++)
        if (connection->run->calls[i].id != 0)
            close_call(connection, &connection->run->calls[i], "unanswered", 0);
}
