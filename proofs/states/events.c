/* All that can happen to a connection. Any event may come in any state, unless it says otherwise.
 */
#include "world.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static struct connection *connection(void)
{
    return &step.world->connection;
}

static struct known *run(void)
{
    return &step.world->run;
}

/* The orchestrator. */

static int tell(const char *message, unsigned replies, int verdict)
{
    if (step.world->input_ended)
        return CANNOT_HAPPEN;
    step.replies_due = replies;
    connection_on_message(connection(), span_of_string(message));
    return verdict;
}

static int ask(const struct event *event)
{
    return tell(event->text, 1, GOES_ON);
}

static int notify(const struct event *event)
{
    return tell(event->text, 0, event->number);
}

static int execute(const struct event *event)
{
    bool is_idle = run()->stage == IDLE;
    char message[256];
    snprintf(message, sizeof message, "{\"id\":%s,\"method\":\"execute\",\"params\":%s}",
             is_idle ? RUN_ID : "2", event->text);
    if (tell(message, 1, GOES_ON) == CANNOT_HAPPEN)
        return CANNOT_HAPPEN;
    require(!is_idle || step.was_accepted || step.lacked_memory || connection()->failed,
            "an idle connection accepts a run");
    if (step.was_accepted)
        step.replies_due = 0;
    if (is_idle && run()->stage != IDLE)
        run()->is_strict = event->number;
    return step.was_refused ? RPC_BUSY : GOES_ON;
}

static bool is_in_flight(uint64_t id)
{
    for (size_t call = 0; call < run()->calls_made; call++)
        if (run()->is_owed[call] && run()->outer_ids[call] == id)
            return run()->stage == RUNNING;
    return false;
}

/* The payload names the id, so that whoever gets it can tell which call it was meant for. */
static int answer_with(const struct event *event, int size, unsigned replies)
{
    uint64_t id = step.world->highest_id - (uint64_t)event->number;
    char body[32];
    char message[MESSAGE_BYTES + 1];
    snprintf(body, sizeof body, "\"for\":%" PRIu64 "}", id);
    snprintf(message, sizeof message, "{\"id\":%" PRIu64 ",%s%*s}", id, event->text, size, body);

    unsigned left = calls_outstanding(run()) - is_in_flight(id);
    if (tell(message, replies, GOES_ON) == CANNOT_HAPPEN)
        return CANNOT_HAPPEN;
    watch_queues();
    require(run()->stage != RUNNING || (calls_outstanding(run()) == left && !is_in_flight(id)),
            "an answer settles its call, and no other");
    return GOES_ON;
}

static int answer(const struct event *event)
{
    return answer_with(event, 0, 0);
}

/* Too large for a strict run. Two of them, left unread, stop the orchestrator from being read. */
static int answer_at_length(const struct event *event)
{
    step.may_send_fault = run()->is_strict;
    return answer_with(event, MESSAGE_BYTES - 40, 0);
}

static int answer_badly(const struct event *event)
{
    step.may_send_fault = true;
    return answer_with(event, 0, 1);
}

static int lose_message(const struct event *event)
{
    if (step.world->input_ended)
        return CANNOT_HAPPEN;
    step.replies_due = 1;
    step.may_send_fault = true;
    if (event->number == RPC_TOO_LARGE)
        connection_on_oversized(connection());
    else
        connection_on_no_memory(connection());
    watch_queues();
    require(run()->stage != RUNNING || calls_outstanding(run()) == 0,
            "a lost message fails every call in flight");
    return GOES_ON;
}

static int break_header(const struct event *event)
{
    step.replies_due = 1;
    connection_on_bad_header(connection(), event->name);
    return RPC_CANCELLED;
}

static int end_input(const struct event *event)
{
    (void)event;
    bool is_stranded = calls_outstanding(run()) > 0;
    step.world->input_ended = true;
    connection_on_end_of_input(connection());
    return is_stranded ? RPC_CANCELLED : GOES_ON;
}

/* The executor. */

static void send_frame(const char *body, size_t from, size_t to)
{
    char frame[256];
    int size = snprintf(frame, sizeof frame, "Content-Length: %zu\r\n\r\n%s", strlen(body), body);
    size_t end = to > 0 ? to : (size_t)size;
    connection_on_bytes(connection(), (struct span){(const uint8_t *)frame + from, end - from});
}

/* Before it is ready an executor may send nothing. */
static int if_running(enum stage stage, int verdict)
{
    return stage == WAITING ? RPC_PROTOCOL_BROKEN : verdict;
}

static int print(const struct event *event)
{
    enum stage stage = run()->stage;
    if (!run()->is_strict || run()->has_printed)
        return CANNOT_HAPPEN;
    run()->has_printed = true;
    send_frame(event->text, 0, 0);
    return if_running(stage, GOES_ON);
}

static void send_call(const char *tool)
{
    char body[128];
    unsigned call = run()->stage == RUNNING ? run()->calls_made++ : 0;
    run()->is_owed[call] |= run()->stage == RUNNING;
    snprintf(
        body, sizeof body,
        "{\"id\":%u,\"method\":\"call_tool\",\"params\":{\"tool\":\"%s\",\"args\":{\"n\":%u}}}",
        call, tool, call);
    send_frame(body, 0, 0);
}

static int call_tool(const struct event *event)
{
    struct known before = *run();
    bool is_last = before.calls_made == MAX_CALLS;
    if (before.is_in_frame || (is_last && !before.is_strict))
        return CANNOT_HAPPEN;
    bool is_refused = before.is_strict && strcmp(event->text, "listed") != 0;
    step.may_send_fault = is_refused;
    send_call(event->text);
    watch_queues();
    if (run()->stage == RUNNING)
        require(is_refused ? !run()->is_owed[before.calls_made]
                           : run()->outer_ids[before.calls_made] != 0,
                "a call goes out, or is refused at once");
    if (is_last)
        return RPC_TOO_MANY_CALLS;
    return if_running(before.stage,
                      step.world->input_ended && !is_refused ? RPC_CANCELLED : GOES_ON);
}

static int flood(const struct event *event)
{
    if (run()->is_in_frame || run()->is_strict || run()->stage != RUNNING)
        return CANNOT_HAPPEN;
    step.has_ample_memory = true;
    for (int i = 0; i < FLOOD_CALLS; i++)
        send_call(event->text);
    return step.world->input_ended ? RPC_CANCELLED : RPC_PROTOCOL_BROKEN;
}

enum {
    FIRST_PIECE = 30 /* a header, and the start that all results share */
};

static int begin_result(const struct event *event)
{
    if (run()->is_in_frame || run()->is_strict || run()->stage == IDLE)
        return CANNOT_HAPPEN;
    run()->is_in_frame = true;
    step.has_ample_memory = true; /* a failure here would only show with the rest */
    send_frame(event->text, 0, FIRST_PIECE);
    return GOES_ON;
}

static int send_result(const struct event *event)
{
    enum stage stage = run()->stage;
    bool is_in_frame = run()->is_in_frame;
    if (is_in_frame && !event->number)
        return CANNOT_HAPPEN;
    run()->is_in_frame = false;
    send_frame(event->text, is_in_frame ? FIRST_PIECE : 0, 0);
    return if_running(stage, step.reading == READS_TOO_MUCH_MEMORY ? RPC_MEMORY_LIMIT : RPC_OK);
}

static int misbehave(const struct event *event)
{
    if (run()->is_in_frame)
        return CANNOT_HAPPEN;
    if (event->number)
        connection_on_bytes(connection(), span_of_string(event->text));
    else
        send_frame(event->text, 0, 0);
    return RPC_PROTOCOL_BROKEN;
}

static int read_answers(const struct event *event)
{
    (void)event;
    struct outbox *outbox = connection_to_executor(connection());
    if (!outbox)
        return CANNOT_HAPPEN;
    outbox_consume(outbox, outbox_pending(outbox).size);
    step.world->executor_seen = 0;
    require(connection_wants_peer_input(connection()), "once both have read, both are read");
    return GOES_ON;
}

static int hang_up(const struct event *event)
{
    (void)event;
    bool is_running = run()->stage == RUNNING;
    connection_on_hang_up(connection());
    return is_running ? RPC_CRASHED : GOES_ON;
}

/* A forbidden call explains a hang-up, but overturns no other verdict. */
static int exit_with(const struct event *event)
{
    enum stage stage = run()->stage;
    int verdict = event->number == SIGSYS ? RPC_FORBIDDEN_CALL : RPC_CRASHED;
    connection_on_exit(connection(), event->number, 0);
    watch_queues();
    require(stage == WAITING || run()->stage == IDLE, "an exit ends the run");
    return stage == WAITING ? GOES_ON : verdict;
}

/* The host. */

static int become_ready(const struct event *event)
{
    (void)event;
    if (run()->stage == WAITING) {
        run()->stage = RUNNING;
        run()->periods = 0;
    }
    connection_on_ready(connection());
    return GOES_ON;
}

static int fail_to_start(const struct event *event)
{
    bool is_waiting = run()->stage == WAITING;
    connection_on_unavailable(connection(), event->name);
    return is_waiting ? RPC_UNAVAILABLE : GOES_ON;
}

static int stop(const struct event *event)
{
    step.world->is_freed = event->number;
    if (step.world->is_freed)
        connection_free(connection());
    else
        connection_stop(connection(), event->name);
    return RPC_CANCELLED;
}

/* The host's one duty: a tick in every period. */
static int pass_period(const struct event *event)
{
    (void)event;
    if (run()->tick_is_due || run()->stage == IDLE)
        return CANNOT_HAPPEN;
    step.world->now_ms += PERIOD_MS;
    run()->tick_is_due = true;
    run()->periods++;
    run()->busy_periods += run()->stage == RUNNING && calls_outstanding(run()) == 0;
    return GOES_ON;
}

static int tick(const struct event *event)
{
    (void)event;
    struct known before = *run();
    run()->tick_is_due = false;
    connection_on_tick(connection());
    watch_queues();
    require(before.stage != SIGNALLED || before.periods == 0 || run()->stage == IDLE,
            "a signalled run ends in time, even if its executor doesn't");
    if (before.stage != RUNNING)
        return before.stage == WAITING && before.periods > 0 ? RPC_UNAVAILABLE : GOES_ON;
    if (step.reading == READS_NOTHING)
        return RPC_CRASHED;
    if (step.reading == READS_TOO_MUCH_MEMORY)
        return RPC_MEMORY_LIMIT;
    bool is_late = before.periods >= DEADLINE_PERIODS || before.busy_periods >= TIMEOUT_PERIODS;
    return is_late || step.reading == READS_TOO_MUCH_CPU ? RPC_TIMEOUT : GOES_ON;
}

/* clang-format off */
#define QUOTE(...) #__VA_ARGS__
#define RESULT "\"result\":{"
#define ERROR "\"error\":{"
#define NOT_JSON "\"result\":{NaN,"
#define COMPLETED QUOTE({"id":1,"result":{"status":"completed"}})
_Static_assert(MAX_CALLS == 2, "the strict run's limit, and the ages of the answers, follow it");

const struct event events[] = {
    {"execute", execute, QUOTE({"code":""}), false},
    {"execute, strictly", execute,
     QUOTE({"code":"","stream":true,"tools":["listed"],
            "limits":{"max_tool_calls":2,"max_message_bytes":2048}}), true},
    {"execute without code", ask, QUOTE({"id":2,"method":"execute"}), 0},
    {"describe", ask, QUOTE({"id":2,"method":"describe"}), 0},
    {"an unknown method", ask, QUOTE({"id":2,"method":"other"}), 0},
    {"bad JSON", ask, "{", 0},
    {"a bad response with the run's id", ask, QUOTE({"id":"run","error":1}), 0},
    {"cancel", notify, QUOTE({"method":"cancel","params":{"id":"run"}}), RPC_CANCELLED},
    {"cancel another id", notify, QUOTE({"method":"cancel","params":{"id":2}}), GOES_ON},
    {"answer id 0", notify, QUOTE({"id":0,"result":{"for":0}}), GOES_ON},
    {"answer the next id", answer, RESULT, -1},
    {"answer the newest id", answer, RESULT, 0},
    {"answer the id before", answer, ERROR, 1},
    {"answer the id before that", answer, RESULT, 2},
    {"answer the newest id at length", answer_at_length, ERROR, 0},
    {"answer the id before at length", answer_at_length, RESULT, 1},
    {"answer the newest id badly", answer_badly, NOT_JSON, 0},
    {"answer the id before badly", answer_badly, NOT_JSON, 1},
    {"an oversized message", lose_message, NULL, RPC_TOO_LARGE},
    {"no memory for a message", lose_message, NULL, RPC_INTERNAL_ERROR},
    {"a bad frame header", break_header, NULL, 0},
    {"end of input", end_input, NULL, 0},

    {"the executor prints", print,
     QUOTE({"method":"output","params":{"stream":"stdout","text":"beyond the cap"}}), 0},
    {"the executor calls a listed tool", call_tool, "listed", 0},
    {"the executor calls another tool", call_tool, "other", 0},
    {"the executor floods with calls", flood, "listed", 0},
    {"the executor begins its result", begin_result, COMPLETED, 0},
    {"the executor completes", send_result, COMPLETED, true},
    {"the executor reports an error", send_result,
     QUOTE({"id":1,"result":{"status":"error",
                             "error":{"type":"","message":"","traceback":""}}}), false},
    {"the executor sends bad JSON", misbehave, "{", false},
    {"the executor sends an execute", misbehave, QUOTE({"id":1,"method":"execute"}), false},
    {"the executor sends malformed output", misbehave, QUOTE({"method":"output"}), false},
    {"the executor sends a bad header", misbehave, "?\n", true},
    {"the executor sends an oversized frame", misbehave, "Content-Length: 9999\r\n\r\n", true},
    {"the executor reads", read_answers, NULL, 0},
    {"the executor hangs up", hang_up, NULL, 0},
    {"the executor exits", exit_with, NULL, 0},
    {"the executor dies of SIGKILL", exit_with, NULL, SIGKILL},
    {"the executor dies of SIGSYS", exit_with, NULL, SIGSYS},

    {"an executor is ready", become_ready, NULL, 0},
    {"no executor can start", fail_to_start, NULL, 0},
    {"the broker stops the run", stop, NULL, false},
    {"the connection is freed", stop, NULL, true},
    {"a period passes", pass_period, NULL, 0},
    {"tick", tick, NULL, 0},
};
/* clang-format on */

const size_t event_count = COUNT_OF(events);
