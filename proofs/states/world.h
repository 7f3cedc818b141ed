/*
 * Explores every state of the real src/run. A world is one connection, and a model of what its two
 * peers and its host have seen. A step applies one event to a copy of a world.
 */
#pragma once

#include "run/run.h"

/* Time passes in periods, each longer than any wait of the broker's own. */
enum {
    PERIOD_MS = RUN_START_MS,
    TIMEOUT_PERIODS = 1,
    DEADLINE_PERIODS = 2,
    MESSAGE_BYTES = 2100,
    MAX_CALLS = 2, /* of a run, made one by one */
    FLOOD_CALLS = CONNECTION_MAX_OUTSTANDING + 1,
};

#define RUN_ID "\"run\""

/* A run only ever moves down this list, and then back to IDLE by its terminal response. */
enum stage {
    IDLE,
    WAITING,
    RUNNING,
    SIGNALLED,
    RELEASED,
};

/* Verdicts beside those of enum fault_code. */
enum {
    GOES_ON = 1,
    CANNOT_HAPPEN = 2,
};

/* What the model knows of a run. Zeroed between runs. */
struct known {
    enum stage stage;
    int verdict;           /* once signalled */
    unsigned periods;      /* in this stage */
    unsigned busy_periods; /* while running with no tool call outstanding */
    unsigned calls_made, calls_recorded;
    bool is_strict; /* it streams, lists its tools and lowers its limits */
    bool tick_is_due, has_program, has_printed, is_in_frame;
    /* By the executor's number for a call: is it unanswered, and under which id did it go out? */
    bool is_owed[MAX_CALLS + FLOOD_CALLS + 1];
    uint64_t outer_ids[MAX_CALLS + FLOOD_CALLS + 1];
};

struct world {
    struct connection connection;
    struct known run;
    uint64_t now_ms;
    uint64_t highest_id;  /* of any tool call so far */
    size_t executor_seen; /* how much of its queue has been checked */
    bool has_earlier_calls, input_ended, is_freed;
};

enum reading {
    READS_NORMAL,
    READS_TOO_MUCH_MEMORY,
    READS_TOO_MUCH_CPU,
    READS_NOTHING,
    READINGS
};

/* What has happened since the present event began. */
struct step {
    struct world *world;
    unsigned replies_due, replies, ends_recorded;
    bool was_accepted, was_refused, was_killed, may_send_fault;
    bool has_ample_memory, lacked_memory, has_no_memory;
    enum reading reading;
    int ending; /* the terminal response's code, or GOES_ON */
    size_t peer_seen;
    long blocks; /* allocated, less freed */
};
extern struct step step;

/* events.c. An event returns the verdict that it should give a run that has none yet. */
struct event {
    const char *name;
    int (*happen)(const struct event *event);
    const char *text;
    int number;
};
extern const struct event events[];
extern const size_t event_count;

/* host.c */
extern const struct host fake_host;

/* watch.c: the properties. */
void watch_queues(void);
void watch_step(const struct world *before, int verdict);
unsigned calls_outstanding(const struct known *run);

/* world.c */
void world_copy(struct world *copy, const struct world *world);
void world_free(struct world *world);
void world_settle(struct world *world);
long world_count_blocks(struct world *world);
uint64_t world_hash(const struct world *world);

/* explore.c. The step is run again and again, until `choose` has given every series of answers. */
unsigned choose(unsigned options, const char *what);
void require(bool holds, const char *property);
