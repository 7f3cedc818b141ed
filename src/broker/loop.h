/*
 * The event loop, without callbacks. Waiting only marks ports as ready and their tasks as due. The
 * broker then takes each due task, tends it, and puts it back until it is due again.
 */
#pragma once

#include "broker/kernel.h"

#include <sys/queue.h>

#define LOOP_NEVER UINT64_MAX

struct task {
    TAILQ_ENTRY(task) link;
    uint64_t due_ms;
    bool is_listed;
};

/* A descriptor that the loop can watch. Its owner closes it with loop_close. */
struct port {
    int fd;
    struct task *task; /* becomes due on an event; NULL if the owner looks at every turn */
    uint32_t watched, ready;
};

struct loop {
    int epoll;
    uint64_t now_ms;
    uint64_t turn_ms; /* when this turn began */
    uint64_t next_ms; /* the earliest time that loop_is_due was asked about and that is to come */
    TAILQ_HEAD(, task) tasks; /* the earliest first */
    struct port *plain_file;  /* standard input, if epoll refuses it: it is always ready */
};

/* Waits for an event, a task's time or `next_ms`. This begins a turn. */
void loop_wait(struct loop *loop);

/* The next task that was due when this turn began, or NULL. */
struct task *loop_take_task(struct loop *loop);

/* Makes the task that was last taken due again at `next_ms`. */
void loop_put_back(struct loop *loop, struct task *task);

/* Makes a task due now. Takes NULL too. */
void loop_wake(struct loop *loop, struct task *task);
void loop_forget(struct loop *loop, struct task *task);

/* Has the time come? If not, whoever asks is tended again by then. */
bool loop_is_due(struct loop *loop, uint64_t due_ms);

/* Events are level-triggered. With none, the port is not watched at all. */
MUST_USE bool loop_watch(struct loop *loop, struct port *port, uint32_t events);

/* The events that came since the last call. */
uint32_t loop_take_events(struct port *port);
void loop_close(struct loop *loop, struct port *port);
