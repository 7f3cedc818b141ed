/* The event loop: level-triggered epoll, and one alarm. Its users own their watches. */
#pragma once

#include "wire/span.h"

#include <sys/epoll.h>

#define LOOP_NEVER UINT64_MAX

enum {
    LOOP_BATCH = 64
};

struct watch {
    int fd;
    void (*handle)(void *self, uint32_t events);
    void *self;
    uint32_t events; /* 0 while it is not watched */
};

struct loop {
    int epoll;
    uint64_t alarm_ms;
    void (*ring)(void *self); /* the alarm is unset by then */
    void *self;
    struct watch *always_readable; /* stdin as a regular file, which epoll refuses */
    struct epoll_event batch[LOOP_BATCH];
    int batch_size;
};

uint64_t loop_now_ms(void);

MUST_USE bool loop_open(struct loop *loop, void (*ring)(void *self), void *self);
MUST_USE bool loop_watch(struct loop *loop, struct watch *watch, uint32_t events);

/* Closes the descriptor, if any. The watch gets no more events, even from this turn. */
void loop_close_watch(struct loop *loop, struct watch *watch);

/* Has the time come? If not, the alarm is set to ring no later. */
bool loop_is_due(struct loop *loop, uint64_t due_ms);

/* Waits, and handles one batch of events. */
void loop_turn(struct loop *loop);
