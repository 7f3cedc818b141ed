/* The search: breadth first, so that a counterexample is as short as can be. */
#include "world.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_STATES = 1 << 17,
    MAX_CHOICES = 32,
};

struct choice {
    unsigned taken, options;
    const char *what;
};

/* One way out of a state. Choices beyond `made` take their first option. */
struct move {
    size_t from;
    const struct event *event;
    struct choice choices[MAX_CHOICES];
    size_t made;
};

static struct {
    struct world world; /* freed once the state has been left in every way */
    struct move first_reached_by;
} states[MAX_STATES];
static size_t state_count;
static uint64_t hashes[2 * MAX_STATES];

enum search search;
struct turn turn;
static struct move move;
static size_t next_choice;
static size_t transitions;

/* A search is worthless unless it sees a run, and a step, end in each of these ways. */
static struct ending {
    int code;
    enum search runs, steps; /* the searches that must see it, and have not yet */
} endings[] = {
    {RPC_OK, RUNS | QUEUE, SESSIONS},
    {RPC_INTERNAL_ERROR, ALL, SESSIONS},
    {RPC_CRASHED, ALL, SESSIONS},
    {RPC_TIMEOUT, PROGRAMS, SESSIONS},
    {RPC_BUSY, QUEUE},
    {RPC_MEMORY_LIMIT, PROGRAMS, SESSIONS},
    {RPC_UNAVAILABLE, ALL, SESSIONS},
    {RPC_PROTOCOL_BROKEN, PROGRAMS, SESSIONS},
    {RPC_FORBIDDEN_CALL, PROGRAMS, SESSIONS},
    {RPC_CANCELLED, ALL, SESSIONS},
    {RPC_TOO_MANY_CALLS, PROGRAMS, SESSIONS},
};

static void print_move(const struct move *last)
{
    printf("  %s\n", last->event->name);
    for (size_t i = 0; i < last->made; i++)
        if (last->choices[i].taken > 0)
            printf("    choice %zu is %u: %s\n", i, last->choices[i].taken, last->choices[i].what);
}

void require(bool holds, const char *property)
{
    if (holds)
        return;
    printf("FAILED: %s\n", property);
    if (move.event) {
        printf("The events, from the last to the first:\n");
        print_move(&move);
        for (size_t at = move.from; at > 0; at = states[at].first_reached_by.from)
            print_move(&states[at].first_reached_by);
    }
    (void)fflush(stdout);
    _exit(EXIT_FAILURE);
}

unsigned choose(unsigned options, const char *what)
{
    require(next_choice < MAX_CHOICES, "a turn makes few enough choices to explore");
    if (next_choice == move.made)
        move.choices[move.made++] = (struct choice){0, options, what};
    return move.choices[next_choice++].taken;
}

/* Counts on like an odometer. False after the last series. */
static bool choose_otherwise(void)
{
    for (; move.made > 0; move.made--) {
        struct choice *last = &move.choices[move.made - 1];
        if (++last->taken < last->options)
            return true;
    }
    return false;
}

/* Takes the world over if it is a new state. */
static bool add_state(void)
{
    uint64_t hash = world_hash();
    size_t slot = (hash >> 1) % COUNT_OF(hashes);
    for (; hashes[slot] != 0; slot = (slot + 1) % COUNT_OF(hashes))
        if (hashes[slot] == hash)
            return false;
    require(state_count < MAX_STATES, "the states are few enough to explore");
    hashes[slot] = hash;
    memcpy(&states[state_count].world, &world, sizeof world);
    states[state_count++].first_reached_by = move;
    return true;
}

static void take_turn(void)
{
    const struct world *before = &states[move.from].world;
    turn = (struct turn){.ending = NO_ANSWER, .step_ending = NO_ANSWER, .has_ample_memory = true};
    world_restore(before);
    turn.has_ample_memory = false;
    next_choice = 0;

    struct cause cause = move.event->happen(move.event);
    if (cause.effect != CANNOT_HAPPEN) {
        watch_turn(before, cause);
        transitions++;
        for (struct ending *ending = endings; ending < endings + COUNT_OF(endings); ending++) {
            ending->runs &= turn.ending == ending->code ? ~search : ALL;
            ending->steps &= turn.step_ending == ending->code ? ~search : ALL;
        }
        world_let_peers_read();
    }
    if (cause.effect == CANNOT_HAPPEN || turn.closes || world.job.connection.failed || !add_state())
        world_free(&world);
}

/* Returns the number of events that were tried. */
static size_t leave_state(size_t from)
{
    const struct event *const tables[] = {orchestrator_events, executor_events, broker_events};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct event *event = tables[i]; event->name; event++) {
            if (!(event->searches & search))
                continue;
            move = (struct move){.from = from, .event = event};
            do
                take_turn();
            while (choose_otherwise());
            count++;
        }
    }
    world_free(&states[from].world);
    return count;
}

/* The linker's --wrap sends a failed assertion of the code's own here. */
void fail_assertion(const char *assertion) __asm__("__wrap___assert_fail");
void fail_assertion(const char *assertion)
{
    require(false, assertion);
}

int main(int count, char **arguments)
{
    static const char *const names[] = {"runs", "sessions", "queue"};
    for (unsigned i = 0; count == 2 && i < COUNT_OF(names); i++)
        if (strcmp(arguments[1], names[i]) == 0)
            search = 1U << i;
    if (!search) {
        fprintf(stderr, "usage: explore runs|sessions|queue\n");
        return EXIT_FAILURE;
    }

    world_begin();
    add_state();
    size_t event_count = 0;
    for (size_t from = 0; from < state_count; from++)
        event_count = leave_state(from);

    move.event = NULL;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        require(!((endings[i].runs | endings[i].steps) & search),
                "every kind of answer is reached");
    printf("%zu states, %zu transitions, %zu events\n", state_count, transitions, event_count);
    return EXIT_SUCCESS;
}
