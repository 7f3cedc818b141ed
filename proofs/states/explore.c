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

struct step step;
static struct move move;
static size_t next_choice;
static size_t transitions;

/* The search is worthless unless it sees a run end in each of these ways. */
static const int endings[] = {RPC_OK,
                              RPC_INTERNAL_ERROR,
                              RPC_CRASHED,
                              RPC_TIMEOUT,
                              RPC_BUSY,
                              RPC_MEMORY_LIMIT,
                              RPC_UNAVAILABLE,
                              RPC_PROTOCOL_BROKEN,
                              RPC_FORBIDDEN_CALL,
                              RPC_CANCELLED,
                              RPC_TOO_MANY_CALLS};
static bool was_seen[COUNT_OF(endings)];
static bool saw_backlog;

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
    require(next_choice < MAX_CHOICES, "a step makes few enough choices to explore");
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
static bool add_state(const struct world *world)
{
    uint64_t hash = world_hash(world);
    size_t slot = (hash >> 1) % COUNT_OF(hashes);
    for (; hashes[slot] != 0; slot = (slot + 1) % COUNT_OF(hashes))
        if (hashes[slot] == hash)
            return false;
    require(state_count < MAX_STATES, "the states are few enough to explore");
    hashes[slot] = hash;
    states[state_count].world = *world;
    states[state_count++].first_reached_by = move;
    return true;
}

static void take_step(void)
{
    const struct world *before = &states[move.from].world;
    struct world world;
    step = (struct step){.world = &world, .ending = GOES_ON, .has_ample_memory = true};
    world_copy(&world, before);
    step.has_ample_memory = false;
    next_choice = 0;

    int verdict = move.event->happen(move.event);
    if (verdict != CANNOT_HAPPEN) {
        watch_step(before, verdict);
        transitions++;
        for (size_t i = 0; i < COUNT_OF(endings); i++)
            was_seen[i] |= step.ending == endings[i];
        saw_backlog |= connection_is_backlogged(&world.connection);
        world_settle(&world);
    }
    if (verdict == CANNOT_HAPPEN || world.is_freed || !add_state(&world))
        world_free(&world);
    step.world = NULL;
}

int main(void)
{
    static struct limits limits;
    limits = limits_standard();
    limits.of[LIMIT_TIMEOUT_MS] = (uint64_t)TIMEOUT_PERIODS * PERIOD_MS;
    limits.of[LIMIT_DEADLINE_MS] = (uint64_t)DEADLINE_PERIODS * PERIOD_MS;
    limits.of[LIMIT_MESSAGE_BYTES] = MESSAGE_BYTES;
    limits.of[LIMIT_OUTPUT_BYTES] = 4;
    static const struct world first = {.connection = {.host = &fake_host, .limits = &limits}};
    add_state(&first);

    for (size_t from = 0; from < state_count; from++) {
        for (size_t i = 0; i < event_count; i++) {
            move = (struct move){.from = from, .event = &events[i]};
            do
                take_step();
            while (choose_otherwise());
        }
        world_free(&states[from].world);
    }

    move.event = NULL;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        require(was_seen[i], "every kind of terminal response is reached");
    require(saw_backlog, "an executor that doesn't read is reached");
    printf("%zu states, %zu transitions, %zu events\n", state_count, transitions, event_count);
    return EXIT_SUCCESS;
}
