/*
 * One orchestrator's connection as a state machine. Events come in through the functions below.
 * Actions go out as bytes in two outboxes and as calls to the host, which makes every system call.
 * Each accepted `execute` gets exactly one terminal response, from run_finish in run.c.
 */
#pragma once

#include "run/request.h"

enum {
    CONNECTION_TICK_MS = 20,
    CONNECTION_MAX_OUTSTANDING = 64,
};

struct usage {
    uint64_t wall_ms, cpu_ms, max_rss_kb, tool_calls;
};

/* Appends the usage as a JSON object. */
void usage_put(struct buffer *buffer, const struct usage *usage);

struct call_record {
    const struct tool_name *tool;
    const char *outcome; /* "result", "error", "refused" or "unanswered" */
    size_t args_bytes, answer_bytes;
    uint64_t duration_ms;
};

struct end_record {
    enum rpc_code code; /* RPC_OK for a result */
    bool completed;
    struct usage usage;
};

/* None of these may send an event to the connection before it returns. */
struct host {
    uint64_t (*now_ms)(void *self);

    /* Finds the run an executor. Later comes connection_on_ready or connection_on_unavailable. */
    bool (*acquire)(void *self, struct span id, struct span code, const struct limits *limits,
                    struct rpc_fault *fault);

    /* Updates cpu_ms and max_rss_kb. False if the executor's memory can't be seen. */
    bool (*measure)(void *self, struct usage *usage);

    /* SIGKILL, or else SIGTERM. Its events go on. */
    void (*signal)(void *self, bool kill);

    /* SIGKILL for the executor, if there is one, and no more events from it. */
    void (*release)(void *self);

    /* More members for the answer to `describe`, each after a comma. */
    struct span (*describe)(void *self);

    void (*record_call)(void *self, const struct call_record *record);
    void (*record_end)(void *self, const struct end_record *record);
};

struct connection {
    /* Set by the host; the rest starts zeroed. */
    const struct host *host;
    void *self;
    const struct limits *limits;
    struct outbox to_peer;

    struct run *run; /* NULL between runs */
    uint64_t last_call_id;
    bool input_ended;
    bool failed; /* a reply found no memory: the run has ended, and the host must hang up */
};

/* Events from the orchestrator's side. */
void connection_on_message(struct connection *connection, struct span bytes);
void connection_on_oversized(struct connection *connection);
void connection_on_no_memory(struct connection *connection);
void connection_on_bad_header(struct connection *connection, const char *reason);
void connection_on_end_of_input(struct connection *connection);

/* Ends the run, if there is one, with RPC_CANCELLED. */
void connection_stop(struct connection *connection, const char *reason);

/* Events from the executor's side, between acquire and release. */
void connection_on_ready(struct connection *connection);
void connection_on_unavailable(struct connection *connection, const char *reason);
void connection_on_bytes(struct connection *connection, struct span bytes);
void connection_on_hang_up(struct connection *connection);

/* `signal` is 0 after an exit. Comes after the last bytes. */
void connection_on_exit(struct connection *connection, int signal, int status);

/* Due every CONNECTION_TICK_MS while there is a run. */
void connection_on_tick(struct connection *connection);

/* What to write to the executor: NULL until it is ready. */
struct outbox *connection_to_executor(struct connection *connection);

/* Has the executor left so many answers unread that the orchestrator must wait? */
bool connection_is_backlogged(const struct connection *connection);

/* Back-pressure. The queues stay bounded if the host reads a side only while this says so. */
bool connection_wants_peer_input(const struct connection *connection);
bool connection_wants_executor_input(const struct connection *connection);

/* Stops the run, and frees everything. */
void connection_free(struct connection *connection);
