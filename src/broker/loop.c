#include "broker/loop.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

uint64_t loop_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool loop_open(struct loop *loop, void (*ring)(void *self), void *self)
{
    *loop = (struct loop){
        .epoll = epoll_create1(EPOLL_CLOEXEC), .alarm_ms = LOOP_NEVER, .ring = ring, .self = self};
    return loop->epoll >= 0;
}

bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events)
{
    if (events == watch->events)
        return true;
    if (loop->always_readable == watch)
        loop->always_readable = NULL;
    int operation = events == 0 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD;
    struct epoll_event event = {events, {.ptr = watch}};
    if (epoll_ctl(loop->epoll, watch->events ? operation : EPOLL_CTL_ADD, watch->fd, &event) != 0) {
        if (errno != EPERM)
            return false;
        if (events & EPOLLIN)
            loop->always_readable = watch;
    }
    watch->events = events;
    return true;
}

void loop_close_watch(struct loop *loop, struct watch *watch)
{
    for (int i = 0; i < loop->batch_size; i++)
        if (loop->batch[i].data.ptr == watch)
            loop->batch[i].data.ptr = NULL;
    /* Closing alone won't do while a new template still holds a copy of the descriptor. */
    if (!loop_watch(loop, watch, 0))
        watch->events = 0;
    if (watch->fd >= 0)
        close(watch->fd);
    watch->fd = -1;
}

bool loop_is_due(struct loop *loop, uint64_t due_ms)
{
    if (due_ms <= loop_now_ms())
        return true;
    if (due_ms < loop->alarm_ms)
        loop->alarm_ms = due_ms;
    return false;
}

static int wait_ms(const struct loop *loop)
{
    uint64_t now = loop_now_ms();
    if (loop->always_readable || loop->alarm_ms <= now)
        return 0;
    return loop->alarm_ms - now > INT32_MAX ? -1 : (int)(loop->alarm_ms - now);
}

static void check_alarm(struct loop *loop)
{
    if (loop->alarm_ms > loop_now_ms())
        return;
    loop->alarm_ms = LOOP_NEVER;
    loop->ring(loop->self);
}

void loop_turn(struct loop *loop)
{
    loop->batch_size = epoll_wait(loop->epoll, loop->batch, LOOP_BATCH, wait_ms(loop));
    for (int i = 0; i < loop->batch_size; i++) {
        struct watch *watch = loop->batch[i].data.ptr;
        if (watch && watch->events)
            watch->handle(watch->self, loop->batch[i].events);
        check_alarm(loop); /* no batch of large messages may keep the watchdog waiting */
    }
    loop->batch_size = 0;
    if (loop->always_readable)
        loop->always_readable->handle(loop->always_readable->self, EPOLLIN);
    check_alarm(loop);
}
