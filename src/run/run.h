/*
 * One run, private to src/run. The connection owns it, and run_finish frees it. After a call that
 * can end the run, only connection->run says whether it is still there.
 */
#pragma once

#include "run/cap.h"
#include "run/connection.h"
#include "wire/inbox.h"

enum {
    RUN_START_MS = 90000, /* to get an executor; the host's own bounds are shorter */
    RUN_TERM_MS = 200,    /* from SIGTERM to SIGKILL */
    RUN_EXIT_MS = 1000,   /* from SIGKILL to answering without the exit status */
};

#define RUN_EXECUTE_ID SPAN("1")
#define RUN_INPUT_ENDED "input has ended, so a tool call can't be answered"

enum run_phase {
    RUN_STARTING, /* no executor is ready, and the program has gone nowhere */
    RUN_RUNNING,
    RUN_ENDING, /* signalled; its last output is collected until it exits or time is up */
};

enum run_stream {
    RUN_STDOUT,
    RUN_STDERR,
    RUN_STREAMS
};
extern const char *const run_stream_names[RUN_STREAMS];

struct call {
    uint64_t id; /* ours, towards the orchestrator; 0 in a free slot */
    struct rpc_id inner_id;
    struct tool_name tool;
    size_t args_bytes;
    uint64_t began_ms;
};

struct run {
    enum run_phase phase;
    struct rpc_id id;
    struct request request;
    struct rpc_fault verdict; /* RPC_OK until something ends the run */

    struct inbox from_executor;
    struct outbox to_executor;
    struct cap output[RUN_STREAMS];

    struct call calls[CONNECTION_MAX_OUTSTANDING];
    size_t outstanding;

    struct usage usage;
    uint64_t began_ms;
    uint64_t clock_ms; /* when spent_ms was last brought up to date */
    uint64_t spent_ms; /* of the timeout */
    uint64_t due_ms;   /* when RUN_STARTING or RUN_ENDING is over */
};

static inline uint64_t run_limit(const struct run *run, enum limit limit)
{
    return run->request.limits.of[limit];
}

/* What the executor claims, as validated spans of its message. Any but `completed` may be empty. */
struct result {
    bool completed;
    struct span value, files, error_type, error_message, error_traceback;
};

/* run.c: the life of a run. False from run_start means that there is no run, and no answer yet. */
MUST_USE bool run_start(struct connection *connection, const struct rpc_message *message,
                        struct rpc_fault *fault);
PRINTF_LIKE(3, 4)
void run_abort(struct connection *connection, enum rpc_code code, const char *format, ...);
void run_complete(struct connection *connection, const struct result *result);

/* Call before `outstanding` changes. Returns the time. */
uint64_t run_update_clock(struct connection *connection);

/* calls.c: tool calls. */
void calls_open(struct connection *connection, struct span inner_id, struct span tool,
                struct span args);
void calls_answer(struct connection *connection, const struct rpc_message *answer);
void calls_fail_one(struct connection *connection, struct span id, const struct rpc_fault *fault);
void calls_fail_all(struct connection *connection, const struct rpc_fault *fault);
void calls_abandon(struct connection *connection);

/* report.c: what the orchestrator is told of a run. False means no memory. */
MUST_USE bool report_output(struct connection *connection, enum run_stream stream,
                            struct span text);
MUST_USE bool report_end(struct connection *connection, struct result *result);
