/* The model of the queue: a line for runs and one for sessions. The first in each has the place. */
#include "world.h"

static size_t length_of(bool is_session)
{
    return strlen((const char *)world.lines[is_session]);
}

bool line_join(bool is_session, uint8_t task, bool may_wait)
{
    size_t length = length_of(is_session);
    if (length > (may_wait ? MOST_WAITING : 0))
        return false;
    world.lines[is_session][length] = task;
    return true;
}

void line_leave(uint8_t task)
{
    for (size_t kind = 0; kind < COUNT_OF(world.lines); kind++)
        for (uint8_t *at = memchr(world.lines[kind], task, length_of(kind)); at && *at; at++)
            at[0] = at[1];
}

bool line_is_led_by(uint8_t task)
{
    return world.lines[0][0] == task || world.lines[1][0] == task;
}

void watch_lines(const struct world *before)
{
    for (size_t task = 1; task <= COUNT_OF(world.tasks); task++) {
        const struct ticket *ticket = task == 1 ? &world.job.ticket : &world.neighbours[task - 2];
        require(ticket->has_place == line_is_led_by((uint8_t)task),
                "a place goes to whoever has waited longest, and to nobody else");
    }
    for (size_t kind = 0; kind < COUNT_OF(world.lines); kind++) {
        const struct places *places = kind ? &world.service.sessions : &world.service.runs;
        uint8_t first = world.lines[kind][0];
        require(places->taken == (first != 0) && places->taken + places->waiting == length_of(kind),
                "no place is lost, and none in the queue");
        require(first == 0 || first != before->lines[kind][1] || (turn.woken_tasks >> first & 1),
                "whoever is handed a place is woken");
    }
    world.is_woken = world.run.stage == QUEUED && (world.is_woken || (turn.woken_tasks >> 1 & 1));
    require(world.run.stage != QUEUED || !line_is_led_by(1) || world.is_woken,
            "a run that has its place goes on");
}
