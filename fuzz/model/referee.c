/* The referee while a run lasts: requests, tool calls and what the executor may say. */
#include "model/referee.h"

#include "model/request.h"
#include "support/heap.h"

void referee_init(struct referee *referee, struct connection *connection)
{
    *referee = (struct referee){.connection = connection, .now_ms = 1000};
    referee->run.frame = tape_new(connection->limits->of[LIMIT_MESSAGE_BYTES]);
    for (size_t i = 0; i < 2; i++) {
        referee->run.streams[i].printed = tape_new(REFEREE_MAX_BYTES);
        referee->run.streams[i].streamed = tape_new(REFEREE_MAX_BYTES);
    }
}

static struct span keep(struct span bytes)
{
    struct tape copy = tape_new(bytes.size);
    tape_put(&copy, bytes);
    return tape_span(&copy);
}

static bool is_running(const struct judged_run *run)
{
    return run->is_open && run->is_ready && !run->is_signalled;
}

void referee_expect_end(struct referee *referee, enum fault_code code)
{
    referee->event.cause = code;
    referee->event.must_end = true;
}

static bool is_cancel(const struct referee *referee, const struct message *message)
{
    const struct value *id = value_member(message->body, "id");
    for (const struct value *later = id ? id->next : NULL; later; later = later->next)
        if (span_equals(later->name, id->name))
            return false;
    return referee->run.is_open && value_is(message->method, "cancel") &&
           request_has_id(referee->run.request.id, id);
}

static void expect_answer(struct judged_run *run, struct span id, const struct message *answer)
{
    for (struct judged_call *call = run->calls; call && is_running(run); call = call->next)
        if (call->state == CALL_FORWARDED && span_equals(call->outer_id, id))
            call->answer = answer;
}

void referee_expect_message(struct referee *referee, struct span bytes)
{
    struct message *message = &referee->event.message;
    if (referee->connection->failed)
        return;
    *message = message_read(keep(bytes));
    referee->event.owes_reply = message->fault != RPC_OK || message->kind == RPC_REQUEST;
    if (message->fault != RPC_OK)
        expect_answer(&referee->run, message_answered_id(bytes), message);
    else if (message->kind == RPC_RESULT || message->kind == RPC_ERROR)
        expect_answer(&referee->run, message->id->raw, message);
    else if (message->kind == RPC_NOTIFICATION && is_cancel(referee, message))
        referee_expect_end(referee, RPC_CANCELLED);
}

void referee_expect_loss(struct referee *referee, enum fault_code code)
{
    referee->event.message.fault = code;
    referee->event.owes_reply = true;
    referee->event.lost = code;
}

static bool note_output(struct judged_run *run, const struct value *params)
{
    static const struct shape shapes[] = {{"stream", VALUE_STRING, true},
                                          {"text", VALUE_STRING, true}};
    bool is_stderr = value_is(value_member(params, "stream"), "stderr");
    if (!shape_fits(params, shapes, COUNT_OF(shapes)) ||
        (!is_stderr && !value_is(value_member(params, "stream"), "stdout")))
        return false;
    tape_put(&run->streams[is_stderr].printed, value_member(params, "text")->text);
    return true;
}

static bool note_call(struct judged_run *run, const struct message *message)
{
    static const struct shape shapes[] = {{"tool", VALUE_STRING, true},
                                          {"args", VALUE_OBJECT, true}};
    if (!shape_fits(message->body, shapes, COUNT_OF(shapes)))
        return false;
    struct judged_call *call = scratch_take(sizeof *call);
    struct span name = value_member(message->body, "tool")->text;
    *call = (struct judged_call){.request = *message,
                                 .is_allowed = request_lists_tool(run->request.body, name)};
    *run->calls_end = call;
    run->calls_end = &call->next;
    run->asked++;
    return true;
}

/* False if the message must end the run. */
static bool note_message(struct judged_run *run, const struct message *message)
{
    if (message->fault != RPC_OK)
        return false;
    if (message->kind == RPC_NOTIFICATION && value_is(message->method, "output"))
        return note_output(run, message->body);
    if (message->kind == RPC_REQUEST && value_is(message->method, "call_tool"))
        return run->is_signalled || note_call(run, message);
    if (message->kind == RPC_RESULT && !run->is_signalled)
        run->claim = *message;
    return message->kind == RPC_RESULT && run->is_signalled;
}

/* The frame parser is the product's, which has a harness of its own. */
void referee_expect_bytes(struct referee *referee, struct span bytes)
{
    struct judged_run *run = &referee->run;
    struct cursor input = cursor_over(bytes);
    struct span piece;
    for (enum frame_event event;
         !run->is_finished && (event = frame_parse(&run->parser, &input, &piece)) != FRAME_MORE;) {
        run->is_finished = event == FRAME_OVERSIZED || event == FRAME_BROKEN;
        if (!run->is_finished)
            tape_put(&run->frame, piece);
        if (event == FRAME_LAST_PIECE) {
            struct message message = message_read(keep(tape_span(&run->frame)));
            run->is_finished = !note_message(run, &message);
            run->frame.size = 0;
        }
    }
    referee->event.must_end = run->is_finished;
}

/* A tool's time is free, unless the executor leaves its answers unread. Ticks sample that. */
void referee_pass_time(struct referee *referee, uint64_t ms, bool until_tick)
{
    struct judged_run *run = &referee->run;
    bool is_backlogged =
        run->read_inward > 2 * referee->connection->limits->of[LIMIT_MESSAGE_BYTES];
    referee->now_ms += ms;
    if (is_running(run) && (run->outstanding == 0 || is_backlogged)) {
        run->most_spent_ms += ms;
        run->least_spent_ms += run->outstanding == 0 || until_tick ? ms : 0;
    }
}

static struct judged_call *next_asked(const struct judged_run *run, bool is_allowed)
{
    struct judged_call *call = run->calls;
    while (call && !(call->state == CALL_ASKED && call->is_allowed == is_allowed))
        call = call->next;
    return call;
}

static void check_forwarded_call(struct referee *referee, const struct message *message)
{
    struct judged_run *run = &referee->run;
    struct judged_call *call = next_asked(run, true);
    REQUIRE(call && is_running(run) && !run->is_released && !referee->connection->input_ended);
    REQUIRE(value_is(message->method, "call_tool") && message->body->count == 2);
    REQUIRE(span_equals(value_text(value_member(message->body, "tool")),
                        value_text(value_member(call->request.body, "tool"))));
    REQUIRE(span_equals(value_raw(value_member(message->body, "args")),
                        value_raw(value_member(call->request.body, "args"))));
    REQUIRE(value_number(message->id) > referee->last_call_id);
    referee->last_call_id = value_number(message->id);
    call->state = CALL_FORWARDED;
    call->outer_id = keep(message->id->raw);
    REQUIRE(++run->outstanding <= 64);
}

static void check_output(struct judged_run *run, const struct message *message)
{
    const struct value *stream = value_member(message->body, "stream");
    REQUIRE(run->is_open && request_asks_stream(run->request.body));
    REQUIRE(value_is(message->method, "output") && message->body->count == 3);
    REQUIRE(span_equals(value_raw(value_member(message->body, "id")), run->request.id->raw));
    REQUIRE(value_is(stream, "stdout") || value_is(stream, "stderr"));
    tape_put(&run->streams[value_is(stream, "stderr")].streamed,
             value_text(value_member(message->body, "text")));
}

/* What a request that starts no run must get. A description may also be too large. */
static enum fault_code predict_reply(const struct referee *referee, const struct message *request)
{
    struct limits limits;
    if (request->fault != RPC_OK || value_is(request->method, "describe"))
        return request->fault;
    if (!value_is(request->method, "execute"))
        return RPC_UNKNOWN_METHOD;
    if (referee->run.is_open)
        return RPC_BUSY;
    REQUIRE(!request_predict(request->body, referee->connection->limits, &limits));
    return RPC_INVALID_PARAMS;
}

static void check_reply(struct referee *referee, const struct message *reply)
{
    const struct message *request = &referee->event.message;
    enum fault_code code = message_code(reply);
    REQUIRE(referee->event.owes_reply);
    referee->event.owes_reply = false;
    REQUIRE(span_equals(reply->id->raw, request->id ? request->id->raw : SPAN("null")));
    if (code == RPC_INTERNAL_ERROR && heap_failures() > 0)
        return;
    enum fault_code expected = predict_reply(referee, request);
    REQUIRE(code == expected || (expected == RPC_OK && code == RPC_TOO_LARGE));
}

static void read_outward(struct referee *referee)
{
    const struct connection *connection = referee->connection;
    struct judged_run *run = &referee->run;
    struct cursor stream = cursor_over(outbox_pending(&connection->to_peer));
    for (stream.at = referee->read_outward; cursor_left(&stream) > 0;) {
        struct message message = message_take(&stream, connection->to_peer.framing);
        bool is_about_run = true;
        if (message.kind == RPC_REQUEST) {
            check_forwarded_call(referee, &message);
        } else if (message.kind == RPC_NOTIFICATION) {
            check_output(run, &message);
        } else if (run->is_open && run->is_released) {
            referee_check_terminal(referee, &message);
        } else { /* so a second terminal response, or one before the kill, is owed to nobody */
            check_reply(referee, &message);
            is_about_run = false;
        }
        const struct limits *limits = is_about_run ? &run->limits : connection->limits;
        REQUIRE(message.size <= limits->of[LIMIT_MESSAGE_BYTES]);
    }
    referee->read_outward = stream.at;
}

static void check_program(struct judged_run *run, const struct message *message)
{
    REQUIRE(message->kind == RPC_REQUEST && value_is(message->method, "execute"));
    REQUIRE(span_equals(value_raw(message->body), run->request.body->raw));
    REQUIRE(value_number(value_member(message->root, "max_frame_bytes")) ==
            (double)run->parser.limit);
    run->has_program = true;
}

/* After a loss the calls fail in any order, and an executor may give several the same id. */
static struct judged_call *find_answered(const struct referee *referee, struct span inner_id)
{
    for (struct judged_call *call = referee->run.calls; call; call = call->next)
        if (call->state == CALL_FORWARDED && (call->answer || referee->event.lost != RPC_OK) &&
            span_equals(call->request.id->raw, inner_id))
            return call;
    return next_asked(&referee->run, false);
}

static void check_answer(struct referee *referee, const struct message *message)
{
    struct judged_run *run = &referee->run;
    struct judged_call *call = find_answered(referee, value_raw(message->id));
    REQUIRE(call && span_equals(call->request.id->raw, value_raw(message->id)));
    if (call->state == CALL_ASKED)
        REQUIRE(message_code(message) == RPC_UNKNOWN_METHOD);
    else if (!call->answer)
        REQUIRE(message_code(message) == referee->event.lost);
    else if (call->answer->fault != RPC_OK)
        REQUIRE(message_code(message) == call->answer->fault);
    else if (call->answer->body->raw.size > run->limits.of[LIMIT_MESSAGE_BYTES])
        REQUIRE(message_code(message) == RPC_TOO_LARGE);
    else
        REQUIRE(message->kind == call->answer->kind &&
                span_equals(value_raw(message->body), call->answer->body->raw));
    run->outstanding -= call->state == CALL_FORWARDED;
    call->state = CALL_CLOSED;
}

/* Nothing that was asked or answered is left lying. Closed calls are forgotten. */
static void check_calls(struct referee *referee)
{
    struct judged_run *run = &referee->run;
    struct judged_call **link = &run->calls;
    while (*link) {
        struct judged_call *call = *link;
        if (call->state == CALL_CLOSED) {
            *link = call->next;
            continue;
        }
        REQUIRE(call->state == CALL_FORWARDED && !call->answer && referee->event.lost == RPC_OK);
        link = &call->next;
    }
    run->calls_end = link;
    REQUIRE(run->asked <= run->limits.of[LIMIT_TOOL_CALLS]);
    REQUIRE(run->recorded + run->outstanding == run->asked);
}

static void read_inward(struct referee *referee)
{
    struct judged_run *run = &referee->run;
    struct outbox *outbox = connection_to_executor(referee->connection);
    REQUIRE((outbox != NULL) == is_running(run));
    if (!outbox)
        return;
    struct cursor stream = cursor_over(outbox_pending(outbox));
    for (stream.at = run->read_inward; cursor_left(&stream) > 0;) {
        struct message message = message_take(&stream, OUTBOX_CONTENT_LENGTH);
        REQUIRE(message.size <=
                referee->connection->limits->of[LIMIT_MESSAGE_BYTES] + RPC_ENVELOPE_ROOM);
        if (run->has_program)
            check_answer(referee, &message);
        else
            check_program(run, &message);
    }
    run->read_inward = stream.at;
    REQUIRE(run->has_program);
    check_calls(referee);
}

void referee_settle(struct referee *referee)
{
    struct judged_run *run = &referee->run;
    bool has_failed = referee->connection->failed;
    read_outward(referee);
    read_inward(referee);
    REQUIRE(run->is_open == (referee->connection->run != NULL));
    REQUIRE(!run->is_open || !(run->is_released || referee->event.must_end || has_failed));
    REQUIRE(!referee->event.owes_reply || has_failed);
    REQUIRE(!has_failed || heap_failures() > 0);
    for (size_t i = 0; i < 2; i++)
        run->streams[i].settled = run->streams[i].printed.size;
    run->counted = run->asked;
    referee->event = (struct event){0};
}

void referee_acquire(struct referee *referee, struct span id, struct span code,
                     const struct limits *limits)
{
    struct judged_run *run = &referee->run, last = *run;
    const struct message *request = &referee->event.message;
    REQUIRE(!last.is_open && referee->event.owes_reply && value_is(request->method, "execute"));
    referee->event.owes_reply = false;
    *run = (struct judged_run){.request = *request,
                               .is_open = true,
                               .acquired_ms = referee->now_ms,
                               .earlier_failures = heap_failures(),
                               .frame = {last.frame.bytes, 0, last.frame.capacity},
                               .calls_end = &run->calls};
    for (size_t i = 0; i < 2; i++) {
        run->streams[i] = last.streams[i];
        run->streams[i].printed.size = run->streams[i].streamed.size = run->streams[i].settled = 0;
    }
    REQUIRE(request_predict(request->body, referee->connection->limits, &run->limits));
    REQUIRE(memcmp(limits, &run->limits, sizeof *limits) == 0);
    REQUIRE(span_equals(id, request->id->raw));
    REQUIRE(span_equals(code, value_raw(value_member(request->body, "code"))));
    run->parser.limit = run->limits.of[LIMIT_MESSAGE_BYTES] - RPC_ENVELOPE_ROOM;
}

void referee_release(struct referee *referee)
{
    read_outward(referee); /* all that was sent before the kill */
    REQUIRE(referee->run.is_open && !referee->run.is_released);
    referee->run.is_released = true;
}
