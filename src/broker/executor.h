/*
 * One executor: its process, held by a pidfd so that no signal can reach a stranger, and its
 * channel. The pool owns it. From pool_claim to pool_release a job may use it through these.
 */
#pragma once

#include "broker/loop.h"
#include "run/run.h"

enum executor_state {
    EXECUTOR_WANTED,
    EXECUTOR_CLONING,
    EXECUTOR_CONFINING,
    EXECUTOR_READY,
    EXECUTOR_USED,   /* it belongs to one run, and will never serve another */
    EXECUTOR_FAILED, /* it will never be ready; the pool's `failure` says why */
};

struct executor {
    TAILQ_ENTRY(executor) link;
    enum executor_state state;
    struct launch_request request;
    struct task *owner; /* NULL for a spare */
    uint64_t due_ms;    /* for cloning and confining */
    unsigned deaths;    /* of processes that were to serve this owner, but died before they could */

    /* The rest belongs to one process. */
    struct process {
        pid_t pid;
        int pidfd, status_fd;
        struct port channel;
        uint64_t cpu_before_ms; /* what it used before it got a program */
        size_t sent;            /* of the outbox, which is consumed only once it is spent */
        bool is_spent; /* it has spoken, or we have ended it, so none may stand in for it */
        bool has_exited;
        bool died_unread; /* before it had read its program, which so has not run */
        int exit_status;
        struct rusage final;
    } process;
};

#define PROCESS_NONE ((struct process){.pidfd = -1, .status_fd = -1, .channel.fd = -1})

/* Takes a ready executor into use. Its channel's events then wake its owner. */
void executor_begin(struct executor *executor);

/* Does nothing for the signal 0, or if there is no process. */
void executor_signal(struct executor *executor, int signal);

struct reading executor_measure(const struct executor *executor, bool check_stop);

/* Returns the number of bytes, 0 after a hang-up, or -1 if there are none just now. */
MUST_USE ssize_t executor_read(struct loop *loop, struct executor *executor, uint8_t *bytes,
                               size_t capacity);

/* Writes what the channel takes at once, and watches it for room, and for input if that is wanted.
 */
MUST_USE bool executor_write(struct loop *loop, struct executor *executor, struct outbox *outbox,
                             bool wants_input);

/* Sends SIGKILL and lets go of the process. The pool reaps it later. */
void executor_discard(struct loop *loop, struct executor *executor);
