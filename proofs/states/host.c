/* The host and the allocator. Wherever the real ones could answer in several ways, these choose. */
#include "world.h"

#include <cJSON.h>

static uint64_t now_ms(void *self)
{
    (void)self;
    return step.world->now_ms;
}

static bool acquire(void *self, struct span id, struct span code, const struct limits *limits,
                    struct fault *fault)
{
    (void)self, (void)id, (void)code, (void)limits;
    require(step.world->run.stage == IDLE, "one run at a time");
    step.world->run.stage = WAITING;
    step.was_accepted = true;
    step.was_refused = choose(2, "the host refuses the run");
    return !step.was_refused || rpc_fail(fault, RPC_BUSY, "busy");
}

static void require_executor(void)
{
    watch_queues();
    require(step.world->run.stage == RUNNING || step.world->run.stage == SIGNALLED,
            "only a live executor is measured or signalled");
}

static bool measure(void *self, struct usage *usage)
{
    (void)self;
    require_executor();
    step.reading = choose(READINGS, "a reading of too much memory (1), CPU (2), or none (3)");
    step.has_ample_memory |= step.reading != READS_NORMAL;
    if (step.reading == READS_TOO_MUCH_MEMORY)
        usage->max_rss_kb = INT32_MAX;
    if (step.reading == READS_TOO_MUCH_CPU)
        usage->cpu_ms = INT32_MAX;
    return step.reading != READS_NOTHING;
}

static void send_signal(void *self, bool kill)
{
    (void)self;
    require_executor();
    step.was_killed |= kill;
    if (step.world->run.stage == RUNNING)
        step.world->run.periods = step.world->run.busy_periods = 0;
    step.world->run.stage = SIGNALLED;
}

static void release(void *self)
{
    (void)self;
    watch_queues();
    require(step.world->run.stage != IDLE && step.world->run.stage != RELEASED,
            "an executor is released once");
    step.world->run.stage = RELEASED;
}

static struct span describe(void *self)
{
    (void)self;
    return SPAN_EMPTY;
}

static void record_call(void *self, const struct call_record *record)
{
    (void)self, (void)record;
    step.world->run.calls_recorded++;
}

static void record_end(void *self, const struct end_record *record)
{
    (void)self;
    watch_queues();
    require((int)record->code == step.ending, "the audit log has the code that was sent");
    step.ends_recorded++;
}

const struct host fake_host = {now_ms,  acquire,  measure,     send_signal,
                               release, describe, record_call, record_end};

/* Any allocation may fail, alone or with the rest of its step's; but not after a bad reading. */
static bool allocation_fails(void)
{
    if (step.has_ample_memory || step.lacked_memory)
        return step.has_no_memory;
    unsigned failure = choose(3, "an allocation fails alone (1), or with all after it (2)");
    step.lacked_memory = failure > 0;
    step.has_no_memory = failure == 2;
    return step.lacked_memory;
}

/* The linker's --wrap sends calls of each function to fake_NAME. */
#define WRAP(type, name, ...)                               \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    type fake_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type fake_##name(__VA_ARGS__)

WRAP(void *, realloc, void *block, size_t size)
{
    if (allocation_fails())
        return NULL;
    step.blocks += block == NULL;
    return real_realloc(block, size);
}

WRAP(void *, malloc, size_t size)
{
    return fake_realloc(NULL, size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    void *block = fake_realloc(NULL, count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

WRAP(void, free, void *block)
{
    step.blocks -= block != NULL;
    real_free(block);
}

/* Each of these stands for all of cJSON's allocations on the way to one value. */
WRAP(cJSON *, cJSON_Parse, const char *text)
{
    return allocation_fails() ? NULL : real_cJSON_Parse(text);
}

WRAP(cJSON *, cJSON_CreateObject, void)
{
    return allocation_fails() ? NULL : real_cJSON_CreateObject();
}
