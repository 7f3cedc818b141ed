/* A limit on how many runs, or sessions, there are at once, with a queue for those that wait. */
#pragma once

#include "broker/loop.h"

/* Zeroed but for its task, a ticket neither has a place nor waits for one. */
struct ticket {
    TAILQ_ENTRY(ticket) link;
    struct task *task; /* is woken when the ticket gets its place */
    struct places *places;
    bool has_place;
};

/* Its owner sets the first two members, and initialises the queue. */
struct places {
    uint64_t most, most_waiting;
    uint64_t taken, waiting;
    TAILQ_HEAD(, ticket) queue; /* first come, first served; empty while a place is free */
};

/* Takes a place or, if it may, waits for one. False if it does neither. */
MUST_USE bool places_enter(struct places *places, struct ticket *ticket, bool may_wait);

/* Leaves the queue, or hands the place to whoever has waited longest. */
void places_leave(struct loop *loop, struct ticket *ticket);
