/* Copies worlds, and says which of them count as the same state. */
#include "world.h"

#include <stdlib.h>

enum {
    MAX_BLOCKS = 4 + RUN_STREAMS
};

struct block {
    uint8_t **bytes;
    size_t size;
};

/* All that a world owns, but for the run itself. The leak check fails if one is missing here. */
static size_t list_blocks(struct world *world, struct block blocks[MAX_BLOCKS])
{
    struct run *run = world->connection.run;
    struct buffer *to_peer = &world->connection.to_peer.queue;
    size_t count = 0;
    blocks[count++] = (struct block){&to_peer->bytes, to_peer->capacity};
    if (!run)
        return count;
    struct buffer *buffers[] = {&run->request.tools, &run->from_executor.body,
                                &run->to_executor.queue};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        blocks[count++] = (struct block){&buffers[i]->bytes, buffers[i]->capacity};
    for (size_t i = 0; i < RUN_STREAMS; i++)
        blocks[count++] = (struct block){&run->output[i].storage, run->output[i].limit};
    return count;
}

static void *duplicate(const void *bytes, size_t size)
{
    if (!bytes)
        return NULL;
    void *copy = malloc(size);
    if (!copy)
        abort();
    return memcpy(copy, bytes, size);
}

void world_copy(struct world *copy, const struct world *world)
{
    struct block blocks[MAX_BLOCKS];
    *copy = *world;
    copy->connection.run = duplicate(world->connection.run, sizeof(struct run));
    for (size_t i = list_blocks(copy, blocks); i-- > 0;)
        *blocks[i].bytes = duplicate(*blocks[i].bytes, blocks[i].size);
}

void world_free(struct world *world)
{
    struct block blocks[MAX_BLOCKS];
    for (size_t i = list_blocks(world, blocks); i-- > 0;)
        free(*blocks[i].bytes);
    free(world->connection.run);
}

long world_count_blocks(struct world *world)
{
    struct block blocks[MAX_BLOCKS];
    long count = world->connection.run != NULL;
    for (size_t i = list_blocks(world, blocks); i-- > 0;)
        count += *blocks[i].bytes != NULL;
    return count;
}

static void keep_only_reserve(struct buffer *queue, size_t size)
{
    size_t spare = queue->capacity - queue->size;
    queue->size = size;
    queue->capacity = size + (spare < OUTBOX_RESERVE ? spare : OUTBOX_RESERVE);
}

/* The orchestrator reads everything. Neither queue gains room, so the next message may find none.
 */
void world_settle(struct world *world)
{
    struct run *run = world->connection.run;
    keep_only_reserve(&world->connection.to_peer.queue, 0);
    if (run)
        keep_only_reserve(&run->to_executor.queue, run->to_executor.queue.size);
}

static uint64_t mix(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const uint8_t *)bytes + at,
               size - at < sizeof word ? size - at : sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

static uint64_t age_of_id(const struct world *world, uint64_t id)
{
    return id == 0 ? 0 : world->highest_id + 1 - id;
}

/*
 * Every byte of the run counts, so a new field does too, with these exceptions. Times are taken
 * from now, and ids from the newest. Free slots are left out, and so is what is only reported: the
 * verdict's words, a call's name and start, and the time used once there is a verdict.
 * Of the buffers only sizes count, and of the executor's queue only the long answers in it.
 */
static void make_relative(struct run *run, const struct world *world)
{
    run->began_ms = world->now_ms - run->began_ms;
    run->clock_ms = world->now_ms - run->clock_ms;
    memset(run->verdict.message, 0, sizeof run->verdict.message);
    if (run->phase != RUN_RUNNING)
        run->began_ms = run->spent_ms = run->usage.wall_ms = run->usage.cpu_ms = 0;
    run->due_ms = run->due_ms > world->now_ms ? run->due_ms - world->now_ms : 0;
    for (struct call *call = run->calls; call < run->calls + COUNT_OF(run->calls); call++) {
        if (call->id == 0)
            memset(call, 0, sizeof *call);
        call->id = age_of_id(world, call->id);
        call->began_ms = 0;
        memset(&call->tool, 0, sizeof call->tool);
    }
    size_t long_answers = outbox_pending(&run->to_executor).size / MESSAGE_BYTES;
    run->to_executor.queue.capacity -= run->to_executor.queue.size;
    run->to_executor.queue.size = long_answers;
}

uint64_t world_hash(const struct world *world)
{
    static struct world plain;
    static struct run run;
    struct block blocks[MAX_BLOCKS];
    uint64_t hash = 1;
    memcpy(&plain, world, sizeof plain);
    if (world->connection.run) {
        plain.connection.run = memcpy(&run, world->connection.run, sizeof run);
        make_relative(&run, world);
    }
    for (size_t i = list_blocks(&plain, blocks); i-- > 0;)
        *blocks[i].bytes = NULL;
    if (world->connection.run)
        hash = mix(hash, &run, sizeof run);

    for (size_t i = 0; i < plain.run.calls_made; i++)
        plain.run.outer_ids[i] = age_of_id(world, plain.run.outer_ids[i]);
    /* An id is skipped when its call finds no memory. */
    plain.connection.last_call_id = world->connection.last_call_id >= world->highest_id;
    plain.now_ms = plain.highest_id = plain.executor_seen = 0;
    return mix(hash, &plain, sizeof plain) | 1;
}
