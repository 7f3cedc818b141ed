/* The life of a run: its start, its limits, and the one way in which it ends. */
#include "run/run.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static void run_free(struct run *run)
{
    for (size_t i = 0; i < RUN_STREAMS; i++)
        free(run->output[i].storage);
    buffer_free(&run->request.tools);
    inbox_free(&run->from_executor);
    outbox_free(&run->to_executor);
    free(run);
}

uint64_t run_update_clock(struct connection *connection)
{
    struct run *run = connection->run;
    uint64_t now = connection->host->now_ms(connection->self);
    if (run->phase != RUN_STARTING) {
        if (run->outstanding == 0 || connection_is_backlogged(connection))
            run->spent_ms += now - run->clock_ms;
        run->usage.wall_ms = now - run->began_ms;
    }
    run->clock_ms = now;
    return now;
}

static bool measure(struct connection *connection)
{
    return connection->run->phase != RUN_STARTING &&
           connection->host->measure(connection->self, &connection->run->usage);
}

/*
 * The one place from which a terminal response leaves: the result if there is no verdict. The
 * executor is killed first, and the run is gone afterwards, so there can't be a second.
 */
static void run_finish(struct connection *connection, struct result result)
{
    struct run *run = connection->run;
    connection->host->release(connection->self);
    calls_abandon(connection);

    if (!report_end(connection, &result)) {
        run->verdict.code = RPC_INTERNAL_ERROR;
        connection->to_peer.use_reserve = true;
        connection->failed |= !rpc_send_no_memory(&connection->to_peer, rpc_id_span(&run->id));
        connection->to_peer.use_reserve = false;
    }
    struct end_record record = {run->verdict.code, result.completed, run->usage};
    connection->host->record_end(connection->self, &record);
    connection->run = NULL;
    run_free(run);
}

static void finish_with_verdict(struct connection *connection)
{
    (void)measure(connection);
    run_finish(connection, (struct result){0});
}

/* The first verdict stands. */
void run_abort(struct connection *connection, enum rpc_code code, const char *format, ...)
{
    struct rpc_fault *verdict = &connection->run->verdict;
    if (verdict->code == RPC_OK) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(verdict->message, sizeof verdict->message, format, arguments);
        va_end(arguments);
        verdict->code = code;
    }
    finish_with_verdict(connection);
}

static bool is_within_memory(const struct run *run)
{
    return run->usage.max_rss_kb <= run_limit(run, LIMIT_MEMORY_MB) * 1024;
}

/* Each of these two sets the verdict and says false if a limit has been passed. */
static bool check_memory(struct run *run)
{
    return is_within_memory(run) || rpc_fail(&run->verdict, RPC_MEMORY_LIMIT,
                                             "memory limit: the program used more than %" PRIu64
                                             " MiB; raise memory_mb (--memory-mb)",
                                             run_limit(run, LIMIT_MEMORY_MB));
}

static bool check_time(struct run *run)
{
    uint64_t timeout = run_limit(run, LIMIT_TIMEOUT_MS);
    uint64_t deadline = run_limit(run, LIMIT_DEADLINE_MS);
    if (run->spent_ms >= timeout || run->usage.cpu_ms >= timeout)
        return rpc_fail(&run->verdict, RPC_TIMEOUT,
                        "timeout: the program used %" PRIu64
                        " ms of %s time; raise timeout_ms (--timeout-ms)",
                        timeout, run->spent_ms >= timeout ? "wall" : "CPU");
    return run->usage.wall_ms < deadline ||
           rpc_fail(&run->verdict, RPC_TIMEOUT,
                    "deadline: the run took %" PRIu64
                    " ms, tool calls included; raise deadline_ms (--deadline-ms)",
                    deadline);
}

/* A peak between two ticks counts too. */
void run_complete(struct connection *connection, const struct result *result)
{
    (void)measure(connection);
    run_finish(connection, check_memory(connection->run) ? *result : (struct result){0});
}

/* The params cross as they came. Beside them the engine learns how much it may send. */
static bool queue_execute(struct run *run, struct span params)
{
    run->from_executor.parser.limit = run_limit(run, LIMIT_MESSAGE_BYTES) - RPC_ENVELOPE_ROOM;
    struct rpc_id limit = rpc_id_from_count(run->from_executor.parser.limit);
    struct span parts[] = {
        SPAN("{\"jsonrpc\":\"2.0\",\"id\":"),
        RUN_EXECUTE_ID,
        SPAN(",\"method\":\"execute\",\"params\":"),
        params,
        SPAN(",\"max_frame_bytes\":"),
        rpc_id_span(&limit),
        SPAN("}"),
    };
    return outbox_send(&run->to_executor, parts, COUNT_OF(parts));
}

static bool allocate_output(struct run *run)
{
    for (size_t i = 0; i < RUN_STREAMS; i++) {
        run->output[i].limit = run_limit(run, LIMIT_OUTPUT_BYTES);
        run->output[i].storage = malloc(run->output[i].limit + 1);
        if (!run->output[i].storage)
            return false;
    }
    return true;
}

static bool prepare(struct connection *connection, struct run *run, struct span params,
                    struct span *code, struct rpc_fault *fault)
{
    if (!request_read(&run->request, connection->limits, params, code, fault))
        return false;
    /* With the reserve in hand, the terminal response can't fail for want of memory. */
    return (allocate_output(run) && queue_execute(run, params) &&
            outbox_keep_reserve(&connection->to_peer)) ||
           rpc_fail(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
}

bool run_start(struct connection *connection, const struct rpc_message *message,
               struct rpc_fault *fault)
{
    struct span code;
    struct run *run = calloc(1, sizeof *run);
    if (!run)
        return rpc_fail(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
    if (!prepare(connection, run, message->body, &code, fault)) {
        run_free(run);
        return false;
    }
    connection->run = run;
    run->id = rpc_id_copy(message->id);
    run->due_ms = run_update_clock(connection) + RUN_START_MS;
    if (!connection->host->acquire(connection->self, message->id, code, &run->request.limits,
                                   &run->verdict))
        finish_with_verdict(connection);
    return true;
}

static bool is_in_phase(const struct connection *connection, enum run_phase phase)
{
    return connection->run && connection->run->phase == phase;
}

void connection_on_ready(struct connection *connection)
{
    if (!is_in_phase(connection, RUN_STARTING))
        return;
    connection->run->began_ms = run_update_clock(connection);
    connection->run->phase = RUN_RUNNING;
}

void connection_on_unavailable(struct connection *connection, const char *reason)
{
    if (is_in_phase(connection, RUN_STARTING)) /* escaped, this much fits the smallest message */
        run_abort(connection, RPC_UNAVAILABLE, "sandbox unavailable: %.800s", reason);
}

struct outbox *connection_to_executor(struct connection *connection)
{
    return is_in_phase(connection, RUN_RUNNING) ? &connection->run->to_executor : NULL;
}

static void begin_ending(struct connection *connection, bool kill)
{
    connection->host->signal(connection->self, kill);
    connection->run->due_ms = run_update_clock(connection) + (kill ? RUN_EXIT_MS : RUN_TERM_MS);
    connection->run->phase = RUN_ENDING;
}

/* A process that is dying looks the same, so its exit status may yet say more. */
static void lose_executor(struct connection *connection, const char *how)
{
    rpc_fail(&connection->run->verdict, RPC_CRASHED, "the executor %s", how);
    begin_ending(connection, true);
}

void connection_on_hang_up(struct connection *connection)
{
    if (is_in_phase(connection, RUN_RUNNING))
        lose_executor(connection, "hung up without a result");
}

static void explain_exit(struct rpc_fault *verdict, int signal, int status)
{
    if (signal == SIGSYS)
        rpc_fail(verdict, RPC_FORBIDDEN_CALL,
                 "forbidden system call: programs may not start processes or change the sandbox; "
                 "see `glovebox policy`");
    else if (signal == 0)
        rpc_fail(verdict, RPC_CRASHED, "the executor exited with status %d and no result", status);
    else if (signal != SIGKILL || verdict->code == RPC_OK) /* SIGKILL may have been ours */
        rpc_fail(verdict, RPC_CRASHED, "the executor crashed with signal %d", signal);
}

void connection_on_exit(struct connection *connection, int signal, int status)
{
    struct run *run = connection->run;
    if (!run || run->phase == RUN_STARTING)
        return;
    if (run->verdict.code == RPC_OK || run->verdict.code == RPC_CRASHED)
        explain_exit(&run->verdict, signal, status);
    finish_with_verdict(connection);
}

static void check_limits(struct connection *connection)
{
    if (!measure(connection)) /* a thread could allocate unseen */
        lose_executor(connection, "ended, or lost its main thread, without a result");
    else if (!check_memory(connection->run))
        begin_ending(connection, true);
    else if (!check_time(connection->run))
        begin_ending(connection, false);
}

/* SIGTERM's grace is no licence to allocate. */
static bool grace_is_abused(struct connection *connection)
{
    struct run *run = connection->run;
    return run->verdict.code == RPC_TIMEOUT && (!measure(connection) || !is_within_memory(run));
}

void connection_on_tick(struct connection *connection)
{
    struct run *run = connection->run;
    if (!run)
        return;
    bool is_due = run_update_clock(connection) >= run->due_ms;
    if (run->phase == RUN_RUNNING)
        check_limits(connection);
    else if (run->phase == RUN_STARTING && is_due)
        connection_on_unavailable(connection, "no executor became ready");
    else if (is_due)
        finish_with_verdict(connection);
    else if (grace_is_abused(connection))
        connection->host->signal(connection->self, true);
}
