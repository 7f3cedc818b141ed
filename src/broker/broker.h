/* The broker: one thread and one event loop, for every connection and every executor. */
#pragma once

#include "broker/audit.h"
#include "broker/pool.h"
#include "wire/http.h"

enum broker_exit {
    BROKER_DONE = 0,
    BROKER_FAILED = 1, /* as after a bad frame header on stdio */
    BROKER_MISCONFIGURED = 2,
    BROKER_UNAVAILABLE = 4,
};

enum {
    PEER_ADDRESS_SIZE = 64
};

struct listener {
    struct watch socket;
    struct http_token token;
    char address[PEER_ADDRESS_SIZE];
    size_t max_peers, max_open; /* as far as the descriptor limit allows */
    uint64_t paused_until_ms;
};

struct broker {
    const struct config *config;
    struct loop loop;
    struct pool pool;
    struct audit audit;
    struct listener listener;
    struct watch signals;

    struct peer *peers; /* newest first */
    size_t peer_count, open_count, run_count;
    uint64_t last_connection, last_run;
    uint64_t stop_ms; /* when runs must have ended; LOOP_NEVER until a signal comes */
    enum broker_exit exit;
};

/* Serves until stdio ends or a signal comes. Drops privileges for good. */
enum broker_exit broker_serve(const struct config *config);

static inline bool broker_is_stopping(const struct broker *broker)
{
    return broker->stop_ms != LOOP_NEVER;
}

/* listener.c. Opening binds, and reads the token; it logs a failure. */
MUST_USE bool listener_open(struct broker *broker);
void listener_tend(struct broker *broker);
