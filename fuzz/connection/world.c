#include "connection/world.h"

#include "support/heap.h"

enum {
    BACKLOG_BYTES = 1 << 18, /* for the orchestrator, before the executor must wait */
};

struct world *world_open(const struct settings *settings, struct cursor script)
{
    struct world *world = scratch_take(sizeof *world);
    *world = (struct world){.service = {.settings = settings,
                                        .loop.now_ms = 1000,
                                        .pool.description.bytes = scratch_take(8192),
                                        .runs = {settings->max_runs, settings->max_queue},
                                        .sessions = {settings->max_sessions, settings->max_queue},
                                        .stop_ms = LOOP_NEVER},
                            .inbox.parser.limit = settings->limits.of[LIMIT_MESSAGE_BYTES],
                            .script = script_begin(script),
                            .held = tape_new(SCRIPT_MAX_TEXT + 64)};
    TAILQ_INIT(&world->service.runs.queue);
    TAILQ_INIT(&world->service.sessions.queue);
    job_open(&world->job, &world->service, NULL, 1);
    referee_init(&world->referee, &world->job.connection);
    fakes_serve(world);
    return world;
}

void world_close(struct world *world)
{
    REQUIRE(!world->executor && world->service.runs.taken + world->service.sessions.taken == 0);
    buffer_free(&world->job.connection.to_peer.queue);
    inbox_free(&world->inbox);
}

void world_set_obstacle(struct world *world, enum obstacle obstacle)
{
    struct places *places[] = {&world->service.runs, &world->service.sessions};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct ticket *rival = &world->rivals[i];
        if (obstacle != OBSTACLE_FULL)
            places_leave(&world->service.loop, rival);
        world->referee.is_full[i] = obstacle == OBSTACLE_FULL &&
                                    (rival->has_place || places_enter(places[i], rival, false));
    }
    world->obstacle = obstacle;
    world->service.stop_ms = obstacle == OBSTACLE_STOPPING ? world->referee.now_ms : LOOP_NEVER;
    job_tend(&world->job);
}

/* A side is read only while the queues are short, and all other memory is a few messages' worth. */
static void check_memory(struct world *world)
{
    const struct connection *connection = &world->job.connection;
    size_t limit = connection->settings->limits.of[LIMIT_MESSAGE_BYTES];
    size_t outward = outbox_pending(&connection->to_peer).size;
    size_t inward = connection->run ? outbox_pending(&connection->run->to_executor).size : 0;
    REQUIRE(connection_wants_executor_input(connection) == (outward <= BACKLOG_BYTES));
    REQUIRE(connection_wants_peer_input(connection) == (outward <= 4 * (BACKLOG_BYTES + limit)));
    REQUIRE(inward <= (2 * RUN_MAX_CALLS + 3) * (limit + RPC_ENVELOPE_ROOM));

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
    world->is_closed |= world->job.connection.failed;
}

static void lose_message(struct world *world, enum fault_code code)
{
    referee_expect_loss(&world->referee, code);
    connection_lose_message(&world->job.connection, &(struct fault){code, "a message was lost"});
}

/* As src/broker/transport.c does, but judged message by message. False if the chunk is used up. */
static bool deliver_next(struct world *world, struct cursor *chunk)
{
    struct span message;
    switch (inbox_next(&world->inbox, chunk, &message)) {
    case INBOX_MORE:
        return false;
    case INBOX_MESSAGE:
        referee_expect_message(&world->referee, message);
        connection_hear(&world->job.connection, message);
        break;
    case INBOX_OVERSIZED:
        lose_message(world, RPC_TOO_LARGE);
        break;
    case INBOX_NO_MEMORY:
        lose_message(world, RPC_INTERNAL_ERROR);
        break;
    case INBOX_BROKEN:
        lose_message(world, RPC_PARSE_ERROR);
        world->is_closed = true;
        break;
    }
    job_settle(&world->job);
    world_settle(world);
    return true;
}

/* The script's texts are few, so a long one gets long chunks. */
static struct chunker cut_up(const struct world *world, struct span bytes)
{
    size_t most = world->chunk_size > 0 ? world->chunk_size + bytes.size / 64 : JOB_READ_SIZE;
    return (struct chunker){.input = cursor_over(bytes),
                            .most = (uint32_t)(most < JOB_READ_SIZE ? most : JOB_READ_SIZE)};
}

void world_send_as_peer(struct world *world, struct span bytes)
{
    const struct connection *connection = &world->job.connection;
    if (connection->input_ended || !connection_wants_peer_input(connection))
        return;
    struct chunker chunker = cut_up(world, bytes);
    for (struct cursor chunk; chunker_next(&chunker, &chunk);)
        while (!world->is_closed && deliver_next(world, &chunk))
            continue;
}

/* A flood is read in small pieces, so this may take several turns. Each must make progress. */
void world_let_read(struct world *world, struct span bytes)
{
    world->unread = bytes;
    do {
        size_t before = world->unread.size;
        job_tend(&world->job);
        REQUIRE(!world->unread.bytes || world->unread.size < before);
    } while (world->unread.bytes);
}

/* A read ends with a message, so that each is judged by itself. */
void world_send_as_executor(struct world *world, struct span bytes)
{
    if (world->has_hung_up || !connection_wants_executor_input(&world->job.connection))
        return;
    struct chunker chunker = cut_up(world, bytes);
    for (struct cursor chunk; chunker_next(&chunker, &chunk);) {
        while (cursor_left(&chunk) > 0 && referee_has_executor(&world->referee)) {
            world_let_read(world, referee_expect_bytes(&world->referee, &chunk));
            world_settle(world);
        }
    }
}
