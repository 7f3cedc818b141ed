#include "broker/places.h"

#include <assert.h>

bool places_enter(struct places *places, struct ticket *ticket, bool may_wait)
{
    assert(!ticket->places);
    if (places->taken < places->most) {
        places->taken++;
        ticket->has_place = true;
    } else if (may_wait && places->waiting < places->most_waiting) {
        places->waiting++;
        TAILQ_INSERT_TAIL(&places->queue, ticket, link);
    } else {
        return false;
    }
    ticket->places = places;
    return true;
}

void places_leave(struct loop *loop, struct ticket *ticket)
{
    struct places *places = ticket->places;
    if (!places)
        return;
    struct ticket *leaves_queue = ticket->has_place ? TAILQ_FIRST(&places->queue) : ticket;
    if (leaves_queue) {
        TAILQ_REMOVE(&places->queue, leaves_queue, link);
        places->waiting--;
        leaves_queue->has_place = true;
        loop_wake(loop, leaves_queue == ticket ? NULL : leaves_queue->task);
    } else {
        places->taken--;
    }
    *ticket = (struct ticket){.task = ticket->task};
}
