#include "broker/loop.h"

#include <assert.h>
#include <errno.h>
#include <sys/param.h>

/* Few, so that no batch of large messages keeps the watchdog waiting. epoll takes turns. */
#define EVENTS_PER_TURN 8

void loop_forget(struct loop *loop, struct task *task)
{
    if (task->is_listed)
        TAILQ_REMOVE(&loop->tasks, task, link);
    task->is_listed = false;
}

static void schedule(struct loop *loop, struct task *task, uint64_t due_ms)
{
    if (due_ms == LOOP_NEVER || (task->is_listed && task->due_ms <= due_ms))
        return;
    loop_forget(loop, task);
    struct task *later = TAILQ_FIRST(&loop->tasks);
    while (later && later->due_ms <= due_ms)
        later = TAILQ_NEXT(later, link);
    if (later)
        TAILQ_INSERT_BEFORE(later, task, link);
    else
        TAILQ_INSERT_TAIL(&loop->tasks, task, link);
    task->due_ms = due_ms;
    task->is_listed = true;
}

void loop_wake(struct loop *loop, struct task *task)
{
    if (task)
        schedule(loop, task, loop->turn_ms);
}

void loop_put_back(struct loop *loop, struct task *task)
{
    assert(loop->next_ms > loop->turn_ms); /* or this turn would never end */
    schedule(loop, task, loop->next_ms);
}

struct task *loop_take_task(struct loop *loop)
{
    struct task *task = TAILQ_FIRST(&loop->tasks);
    loop->next_ms = LOOP_NEVER;
    loop->now_ms = kernel_now_ms();
    if (!task || task->due_ms > loop->turn_ms)
        return NULL;
    loop_forget(loop, task);
    return task;
}

bool loop_is_due(struct loop *loop, uint64_t due_ms)
{
    if (due_ms > loop->now_ms)
        loop->next_ms = MIN(loop->next_ms, due_ms);
    return due_ms <= loop->now_ms;
}

void loop_wait(struct loop *loop)
{
    const struct task *first = TAILQ_FIRST(&loop->tasks);
    uint64_t now_ms = kernel_now_ms();
    uint64_t due_ms = loop->plain_file ? 0 : MIN(loop->next_ms, first ? first->due_ms : LOOP_NEVER);
    int timeout_ms = due_ms == LOOP_NEVER ? -1 : (int)MIN(MAX(due_ms, now_ms) - now_ms, INT32_MAX);

    struct epoll_event events[EVENTS_PER_TURN + 1];
    int count = kernel_wait(loop->epoll, events, EVENTS_PER_TURN, timeout_ms);
    count = MAX(count, 0); /* EINTR, after a stop */
    if (loop->plain_file)
        events[count++] = (struct epoll_event){EPOLLIN, {.ptr = loop->plain_file}};
    loop->now_ms = loop->turn_ms = kernel_now_ms();
    for (int i = 0; i < count; i++) {
        struct port *port = events[i].data.ptr;
        port->ready |= events[i].events;
        loop_wake(loop, port->task);
    }
}

bool loop_watch(struct loop *loop, struct port *port, uint32_t events)
{
    if (events == port->watched)
        return true;
    assert(port->fd >= 0);
    if (loop->plain_file == port)
        loop->plain_file = NULL;
    int operation = !port->watched ? EPOLL_CTL_ADD : events ? EPOLL_CTL_MOD : EPOLL_CTL_DEL;
    if (!kernel_watch(loop->epoll, operation, port->fd, (struct epoll_event){events, {port}})) {
        if (errno != EPERM)
            return false;
        if (events & EPOLLIN)
            loop->plain_file = port;
    }
    port->watched = events;
    return true;
}

uint32_t loop_take_events(struct port *port)
{
    uint32_t events = port->ready;
    port->ready = 0;
    return events;
}

/* Closing alone would leave it watched as long as another process has a copy. */
void loop_close(struct loop *loop, struct port *port)
{
    (void)!loop_watch(loop, port, 0); /* this fails only for what is not watched */
    kernel_close(&port->fd);
    port->watched = port->ready = 0;
}
