/*
 * A whole connection. The input is a script that plays the orchestrator, the executor, the clock
 * and the allocator; model/referee.h judges the outcome.
 *
 * The first line is "SIZE OUTPUT WEBSOCKET": max_message_bytes is 2048 << SIZE, and the next two
 * are max_output_bytes and the outward framing. Each further line is a letter from `commands` and
 * its argument. In a text, ^ stands for CR LF, @ for a counter, and ~ for the padding.
 */
#include "support/heap.h"
#include "support/world.h"

#include <signal.h>
#include <stdio.h>

enum {
    MAX_TEXT = 1 << 18
};

/* How the script's lines are turned into bytes. */
static struct script {
    struct tape text, frames;
    struct span padding;
    uint32_t padding_count, counter, repeats;
} script;

static void put_if_room(struct tape *tape, struct span bytes)
{
    if (bytes.size <= tape->capacity - tape->size)
        tape_put(tape, bytes);
}

static void put_padding(void)
{
    for (size_t i = 0; i < script.padding_count && script.text.size < MAX_TEXT - 16; i++)
        put_if_room(&script.text, script.padding);
}

static struct span expand(struct world *world, struct cursor line)
{
    struct rpc_id counter = rpc_id_from_count(++script.counter);
    script.text.size = 0;
    while (cursor_left(&line) > 0) {
        struct span byte = cursor_take(&line, 1);
        if (byte.bytes[0] == '~')
            put_padding();
        else if (byte.bytes[0] == '@')
            put_if_room(&script.text, rpc_id_span(&counter));
        else
            put_if_room(&script.text, byte.bytes[0] == '^' ? SPAN("\r\n") : byte);
    }
    world->bytes += script.text.size / 8;
    return tape_span(&script.text);
}

/* Adds a frame to those that will be sent together. */
static void hold_message(struct world *world, struct cursor line)
{
    struct span body = expand(world, line);
    char header[48];
    snprintf(header, sizeof header, "Content-Length: %zu\r\n\r\n", body.size);
    put_if_room(&script.frames, span_of_string(header));
    put_if_room(&script.frames, body);
}

static struct span take_held(void)
{
    struct span frames = tape_span(&script.frames);
    script.frames.size = 0;
    return frames;
}

static void peer_message(struct world *world, struct cursor line)
{
    hold_message(world, line);
    world_send_as_peer(world, take_held());
}

static void executor_message(struct world *world, struct cursor line)
{
    hold_message(world, line);
    world_send_as_executor(world, take_held());
}

static void peer_bytes(struct world *world, struct cursor line)
{
    world_send_as_peer(world, expand(world, line));
}

static void executor_bytes(struct world *world, struct cursor line)
{
    world_send_as_executor(world, expand(world, line));
}

/* 0 means all. Returns how much is left. */
static size_t read_from(struct outbox *outbox, uint32_t size)
{
    size_t pending = outbox_pending(outbox).size;
    outbox_consume(outbox, size > 0 && size < pending ? size : pending);
    return outbox_pending(outbox).size;
}

static void peer_reads(struct world *world, struct cursor line)
{
    world->referee.read_outward = read_from(&world->connection.to_peer, take_number(&line));
    if (!world->connection.run)
        outbox_trim(&world->connection.to_peer);
}

static void executor_reads(struct world *world, struct cursor line)
{
    struct outbox *outbox = connection_to_executor(&world->connection);
    if (outbox)
        world->referee.run.read_inward = read_from(outbox, take_number(&line));
}

static void become_ready(struct world *world, struct cursor line)
{
    (void)line;
    struct judged_run *run = &world->referee.run;
    if (!run->is_ready)
        run->ready_ms = world->referee.now_ms;
    run->is_ready = true;
    connection_on_ready(&world->connection);
}

/* The pool's reasons are printable ASCII, and shorter than a fault's message by 64. */
static void become_unavailable(struct world *world, struct cursor line)
{
    char reason[FAULT_MAX_SIZE - 64] = "";
    struct span text = expand(world, line);
    for (size_t i = 0; i < text.size && i < sizeof reason - 1; i++)
        reason[i] = (char)(span_is_printable(span_slice(text, i, 1)) ? text.bytes[i] : '?');
    if (!world->referee.run.is_ready)
        referee_expect_end(&world->referee, RPC_UNAVAILABLE);
    connection_on_unavailable(&world->connection, reason);
}

static void hang_up(struct world *world, struct cursor line)
{
    (void)line;
    const struct judged_run *run = &world->referee.run;
    world->has_hung_up = run->is_ready;
    world->referee.event.cause = RPC_CRASHED;
    connection_on_hang_up(&world->connection);
    REQUIRE(!run->is_open || !run->is_ready || run->is_signalled);
}

static void exit_executor(struct world *world, struct cursor line)
{
    int signal = (int)(take_number(&line) % 65);
    if (world->referee.run.is_ready)
        referee_expect_end(&world->referee, signal == SIGSYS ? RPC_FORBIDDEN_CALL : RPC_CRASHED);
    connection_on_exit(&world->connection, signal, (int)(take_number(&line) % 256));
}

static void wait_ms(struct world *world, struct cursor line)
{
    referee_pass_time(&world->referee, take_number(&line), false);
}

static void tick(struct world *world, struct cursor line)
{
    struct referee *referee = &world->referee;
    referee_pass_time(referee, take_number(&line), true);
    if (world->is_hidden)
        referee->event.cause = RPC_CRASHED;
    if (!referee->run.is_ready && referee->now_ms - referee->run.acquired_ms >= 90000)
        referee->event.cause = RPC_UNAVAILABLE;
    connection_on_tick(&world->connection);
    referee_settle(referee);
    referee_check_timers(referee, &world->usage, !world->is_hidden);
}

static void end_input(struct world *world, struct cursor line)
{
    (void)line;
    if (world->referee.run.asked > world->referee.run.recorded) /* a call is still open */
        referee_expect_end(&world->referee, RPC_CANCELLED);
    connection_on_end_of_input(&world->connection);
}

static void stop(struct world *world, struct cursor line)
{
    (void)line;
    referee_expect_end(&world->referee, RPC_CANCELLED);
    connection_stop(&world->connection, "the broker is shutting down");
}

static void go_away(struct world *world, struct cursor line)
{
    (void)line;
    world->is_closed = true;
}

static void use_resources(struct world *world, struct cursor line)
{
    world->usage.cpu_ms += take_number(&line);
    world->usage.max_rss_kb += take_number(&line);
    world->is_hidden = take_number(&line) > 0;
}

static void set_refusal(struct world *world, struct cursor line)
{
    static const enum fault_code codes[] = {RPC_OK, RPC_BUSY, RPC_UNAVAILABLE, RPC_CANCELLED};
    world->refusal = codes[take_number(&line) % COUNT_OF(codes)];
}

static void set_description(struct world *world, struct cursor line)
{
    size_t size = take_number(&line) % 4096;
    world->description.size = 0;
    tape_put(&world->description, SPAN(",\"packages\":[]"));
    memset(world->description.bytes + world->description.size, ' ', size);
    world->description.size += size;
}

static void set_padding(struct world *world, struct cursor line)
{
    (void)world;
    script.padding_count = take_number(&line) % (1 << 14);
    script.padding = cursor_left(&line) > 0 ? cursor_take(&line, 16) : SPAN("x");
}

static void set_counter(struct world *world, struct cursor line)
{
    (void)world;
    script.counter = take_number(&line);
}

static void set_chunk_size(struct world *world, struct cursor line)
{
    world->chunk_size = take_number(&line);
}

static void set_repeats(struct world *world, struct cursor line)
{
    (void)world;
    script.repeats = take_number(&line);
}

static void fail_allocations(struct world *world, struct cursor line)
{
    (void)world;
    uint32_t spared = take_number(&line);
    heap_fail(spared, take_number(&line));
}

static void (*const commands[128])(struct world *world, struct cursor line) = {
    ['P'] = peer_message,       /* TEXT */
    ['p'] = peer_bytes,         /* TEXT, with no frame around it */
    ['E'] = executor_message,   /* TEXT */
    ['e'] = executor_bytes,     /* TEXT, with no frame around it */
    ['+'] = hold_message,       /* TEXT, which goes in one piece with the next P or E */
    ['r'] = peer_reads,         /* SIZE */
    ['w'] = executor_reads,     /* SIZE */
    ['R'] = become_ready,       /* - */
    ['U'] = become_unavailable, /* TEXT */
    ['H'] = hang_up,            /* - */
    ['X'] = exit_executor,      /* SIGNAL STATUS */
    ['T'] = tick,               /* MS before it */
    ['t'] = wait_ms,            /* MS */
    ['Z'] = end_input,          /* - */
    ['S'] = stop,               /* - */
    ['Q'] = go_away,            /* - */
    ['u'] = use_resources,      /* CPU_MS RSS_KB HIDDEN */
    ['a'] = set_refusal,        /* 0 to 3 */
    ['d'] = set_description,    /* SIZE */
    ['~'] = set_padding,        /* COUNT TEXT */
    ['@'] = set_counter,        /* NUMBER, to which each text adds one */
    ['c'] = set_chunk_size,     /* SIZE */
    ['*'] = set_repeats,        /* COUNT of repeats of the next line */
    ['!'] = fail_allocations,   /* SPARED FAILING */
};

static void play(struct world *world, struct cursor lines)
{
    while (cursor_left(&lines) > 0) {
        struct cursor line = cursor_over(take_line(&lines));
        int letter = cursor_next(&line);
        if (letter < 0 || letter >= (int)COUNT_OF(commands) || !commands[letter])
            continue;
        uint32_t repeats = script.repeats;
        script.repeats = 0;
        for (uint32_t i = 0; i <= repeats && world_goes_on(world); i++) {
            commands[letter](world, line);
            world_settle(world);
        }
    }
}

/* Time alone ends any run. If the orchestrator has gone, connection_free must. */
static void wind_down(struct world *world)
{
    for (int i = 0; i < 2 && !world->is_closed; i++)
        tick(world, cursor_over(SPAN("600000")));
    REQUIRE(world->is_closed || !world->connection.run);
    connection_free(&world->connection);
    inbox_free(&world->inbox);
    REQUIRE(!world->referee.run.is_open || world->referee.run.is_recorded);
}

void fuzz_one(struct cursor input)
{
    struct cursor settings = cursor_over(take_line(&input));
    struct world world = {.limits = limits_standard(), .description = tape_new(8192)};
    script = (struct script){.text = tape_new(MAX_TEXT), .frames = tape_new(MAX_TEXT + 64)};
    uint64_t *limits = world.limits.of;
    limits[LIMIT_MESSAGE_BYTES] = world.inbox.parser.limit = 2048U << take_number(&settings) % 7;
    limits[LIMIT_OUTPUT_BYTES] =
        take_number(&settings) % (limits_output_ceiling(&world.limits) + 1);
    world.connection =
        (struct connection){.host = &world_host, .self = &world, .limits = &world.limits};
    if (take_number(&settings) > 0)
        world.connection.to_peer.framing = OUTBOX_WEBSOCKET;
    referee_init(&world.referee, &world.connection);
    play(&world, input);
    wind_down(&world);
}
