#include "support/world.h"

#include "support/heap.h"

enum {
    READ_SIZE = 1 << 16,     /* the most that the broker reads at once */
    BACKLOG_BYTES = 1 << 18, /* for the orchestrator, before the executor must wait */
    MAX_EVENTS = 1500,
    MAX_BYTES = 2 << 20,
};

static uint64_t now_ms(void *self)
{
    return ((struct world *)self)->referee.now_ms;
}

static bool acquire(void *self, struct span id, struct span code, const struct limits *limits,
                    struct fault *fault)
{
    struct world *world = self;
    referee_acquire(&world->referee, id, code, limits);
    world->usage = (struct usage){0};
    world->is_hidden = world->has_hung_up = false;
    if (world->refusal == RPC_OK)
        return true;
    referee_expect_end(&world->referee, world->refusal);
    return rpc_fail(fault, world->refusal, "the host refuses");
}

static bool measure(void *self, struct usage *usage)
{
    struct world *world = self;
    struct judged_run *run = &world->referee.run;
    REQUIRE(run->is_open && run->is_ready && !run->is_released);
    run->usage.cpu_ms = usage->cpu_ms = world->usage.cpu_ms;
    run->usage.max_rss_kb = usage->max_rss_kb = world->usage.max_rss_kb;
    return !world->is_hidden;
}

static void send_signal(void *self, bool kill)
{
    referee_signal(&((struct world *)self)->referee, kill);
}

static void release(void *self)
{
    struct world *world = self;
    const struct judged_run *run = &world->referee.run;
    referee_release(&world->referee);
    REQUIRE(!run->is_ready || run->usage.max_rss_kb == world->usage.max_rss_kb); /* a last look */
}

static struct span describe(void *self)
{
    return tape_span(&((struct world *)self)->description);
}

static void record_call(void *self, const struct call_record *record)
{
    struct judged_run *run = &((struct world *)self)->referee.run;
    REQUIRE(run->is_open && !run->is_recorded && ++run->recorded <= run->asked);
    REQUIRE(record->tool->size <= REQUEST_MAX_TOOL_NAME && is_utf8(tool_name_span(record->tool)));
    REQUIRE(record->duration_ms <= now_ms(self) - run->ready_ms);
}

static void record_end(void *self, const struct end_record *record)
{
    referee_record_end(&((struct world *)self)->referee, record);
}

const struct host world_host = {now_ms,  acquire,  measure,     send_signal,
                                release, describe, record_call, record_end};

/* A side is read only while the queues are short, and all other memory is a few messages' worth. */
static void check_memory(struct world *world)
{
    struct connection *connection = &world->connection;
    struct outbox *to_executor = connection_to_executor(connection);
    size_t limit = world->limits.of[LIMIT_MESSAGE_BYTES];
    size_t outward = outbox_pending(&connection->to_peer).size;
    size_t inward = to_executor ? outbox_pending(to_executor).size : 0;
    REQUIRE(connection_wants_executor_input(connection) == (outward <= BACKLOG_BYTES));
    REQUIRE(connection_wants_peer_input(connection) ==
            (outward <= 4 * (BACKLOG_BYTES + limit) && inward <= 2 * limit));
    REQUIRE(inward <= 68 * limit);

    if (outward + inward > world->most_queued)
        world->most_queued = outward + inward;
    REQUIRE(heap_peak() <= 6 * world->most_queued + 12 * limit + (1 << 18));
    if (!connection->run)
        REQUIRE(heap_held() <= connection->to_peer.queue.capacity + limit * 3 / 2 + 8192);
}

void world_settle(struct world *world)
{
    referee_settle(&world->referee);
    check_memory(world);
    world->events++;
}

bool world_goes_on(const struct world *world)
{
    return world->events < MAX_EVENTS && world->bytes < MAX_BYTES && !world->is_closed;
}

/* As src/broker/stdio.c does. False when the chunk is used up. */
static bool deliver_next(struct world *world, struct cursor *chunk)
{
    struct span message;
    switch (inbox_next(&world->inbox, chunk, &message)) {
    case INBOX_MORE:
        return false;
    case INBOX_MESSAGE:
        referee_expect_message(&world->referee, message);
        connection_on_message(&world->connection, message);
        break;
    case INBOX_OVERSIZED:
        referee_expect_loss(&world->referee, RPC_TOO_LARGE);
        connection_on_oversized(&world->connection);
        break;
    case INBOX_NO_MEMORY:
        referee_expect_loss(&world->referee, RPC_INTERNAL_ERROR);
        connection_on_no_memory(&world->connection);
        break;
    case INBOX_BROKEN:
        referee_expect_loss(&world->referee, RPC_PARSE_ERROR);
        referee_expect_end(&world->referee, RPC_CANCELLED);
        connection_on_bad_header(&world->connection, world->inbox.parser.fault);
        world->is_closed = true;
        break;
    }
    world_settle(world);
    return !world->is_closed;
}

/* The script's texts are few, so a long one gets long chunks. */
static struct chunker cut_up(struct world *world, struct span bytes)
{
    size_t most = world->chunk_size > 0 ? world->chunk_size + bytes.size / 64 : READ_SIZE;
    world->bytes += bytes.size;
    return (struct chunker){.input = cursor_over(bytes),
                            .most = (uint32_t)(most < READ_SIZE ? most : READ_SIZE)};
}

void world_send_as_peer(struct world *world, struct span bytes)
{
    struct connection *connection = &world->connection;
    if (connection->input_ended || !connection_wants_peer_input(connection))
        return;
    struct chunker chunker = cut_up(world, bytes);
    for (struct cursor chunk; chunker_next(&chunker, &chunk);)
        while (world_goes_on(world) && deliver_next(world, &chunk))
            continue;
}

void world_send_as_executor(struct world *world, struct span bytes)
{
    const struct judged_run *run = &world->referee.run;
    if (!run->is_open || !run->is_ready || world->has_hung_up ||
        !connection_wants_executor_input(&world->connection))
        return;
    struct chunker chunker = cut_up(world, bytes);
    for (struct cursor chunk; chunker_next(&chunker, &chunk);) {
        if (!run->is_open)
            continue;
        referee_expect_bytes(&world->referee, (struct span){chunk.bytes, chunk.size});
        connection_on_bytes(&world->connection, (struct span){chunk.bytes, chunk.size});
        world_settle(world);
    }
}
