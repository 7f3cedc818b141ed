/*
 * Keeps a template alive and a few executors ready, and owns them all. Its users change only what
 * is wanted; pool_tend, once a turn, makes it so.
 */
#pragma once

#include "broker/child.h"
#include "broker/loop.h"
#include "broker/spawn.h"

enum {
    POOL_MAX_SPARES = 8
};

enum executor_state {
    EXECUTOR_WANTED,
    EXECUTOR_CLONING,
    EXECUTOR_CONFINING,
    EXECUTOR_READY,
    EXECUTOR_FAILED, /* it will never be ready; see the pool's `failure` */
    EXECUTOR_USED,   /* set by its owner, who takes the channel's events over */
    EXECUTOR_EXITED, /* after use; see `status` and `final` */
    EXECUTOR_GONE,
};

struct executor {
    struct executor *next;
    struct pool *pool;
    enum executor_state state;
    struct launch_request request;
    void *owner; /* NULL for a spare */
    struct child child;
    struct watch channel;
    uint64_t due_ms; /* for cloning and confining */
    int status;
    struct rusage final;
};

struct template
{
    struct child child;
    struct watch control; /* its fd is -1 while there is no template */
    bool is_ready;
    uint64_t clones;
    uint64_t due_ms;
};

struct pool {
    /* Set before pool_open. */
    const struct config *config;
    struct loop *loop;
    struct spawn spawn;
    void (*wake)(void *owner); /* its executor is ready, has failed or has exited */

    struct template template;
    struct executor *executors; /* oldest first */
    struct buffer description;  /* members for `describe`, each after a comma */
    bool is_closed;             /* to spares */
    bool has_settled;           /* the first executor is ready, or has failed */

    char failure[RPC_MAX_FAULT_SIZE - 64]; /* empty once an executor has become ready again */
    unsigned strikes;
    uint64_t retry_ms;
    uint64_t refill_ms; /* when to replace the spare that was last taken */
};

void pool_open(struct pool *pool);
void pool_tend(struct pool *pool);

/* NULL if there is no memory. */
struct executor *pool_claim(struct pool *pool, const struct limits *limits, void *owner);

/* Kills an executor that was used. One that never saw a program may serve as a spare. */
void pool_release(struct executor *executor);

/* Reaps every child that has exited. */
void pool_reap(struct pool *pool);

bool pool_is_healthy(const struct pool *pool);

/* Kills everything, and waits for it. */
void pool_close(struct pool *pool);

/* Between pool.c and launch.c. */
void launch_reset_description(struct pool *pool);
void launch_template(struct pool *pool);
void launch_executor(struct pool *pool, struct executor *executor);
void launch_stop_template(struct pool *pool);
void launch_undo(struct executor *executor, enum executor_state next);

/* Unless it is `final`, a failure is first met by trying again at once. */
PRINTF_LIKE(3, 4) void launch_fail(struct pool *pool, bool final, const char *format, ...);
