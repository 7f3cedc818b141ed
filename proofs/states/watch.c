/* The properties. They are judged by what the peers and the host see, not by the code's own state.
 */
#include "world.h"

#include <stdlib.h>

/* The whole number after the label, or -1 if the label isn't there. */
static long number_after(struct span text, const char *label)
{
    char digits[16] = "";
    const uint8_t *found = memmem(text.bytes, text.size, label, strlen(label));
    if (!found)
        return -1;
    size_t start = (size_t)(found - text.bytes) + strlen(label);
    size_t size = text.size - start;
    memcpy(digits, text.bytes + start, size < sizeof digits ? size : sizeof digits - 1);
    return strtol(digits, NULL, 10);
}

static size_t call_number(long number)
{
    const struct known *run = &step.world->run;
    require(number >= 0 && number < run->calls_made && run->is_owed[number],
            "only an unanswered call of this run is forwarded or answered");
    return (size_t)number;
}

unsigned calls_outstanding(const struct known *run)
{
    unsigned count = 0;
    for (size_t i = 0; i < run->calls_made; i++)
        count += run->is_owed[i];
    return count;
}

static void watch_call(const struct rpc_message *message)
{
    struct world *world = step.world;
    require(world->run.stage == RUNNING, "no tool is called once the verdict is in");
    require(!world->run.is_strict || number_after(message->body, "\"listed\"") >= 0,
            "only a listed tool is called");
    long id = number_after(message->id, "");
    require(id > (long)world->highest_id, "the id of a tool call never repeats");
    size_t call = call_number(number_after(message->body, "\"n\":"));
    require(world->run.outer_ids[call] == 0, "a call goes out once");
    world->run.outer_ids[call] = world->highest_id = (uint64_t)id;
}

static void watch_terminal_response(const struct rpc_message *message)
{
    struct world *world = step.world;
    require(step.ending == GOES_ON, "never two terminal responses");
    require(world->run.stage == RELEASED, "no terminal response before the kill");
    step.ending =
        message->kind == RPC_RESULT ? RPC_OK : (int)number_after(message->body, "code\":");
    for (size_t i = 0; i < world->run.calls_made; i++)
        world->run.calls_recorded -= world->run.outer_ids[i] != 0 || !world->run.is_owed[i];
    require(world->run.calls_recorded == 0 || step.lacked_memory,
            "the audit log has each call once");
    world->run = (struct known){IDLE};
    world->executor_seen = 0;
    world->has_earlier_calls = world->highest_id > 0;
}

static void watch_to_peer(const struct rpc_message *message)
{
    const struct known *run = &step.world->run;
    bool has_run = run->stage != IDLE || step.ending != GOES_ON;
    if (message->kind == RPC_REQUEST)
        watch_call(message);
    else if (message->kind == RPC_NOTIFICATION)
        require(run->is_strict, "output is streamed only during a run that asked for it");
    else if (has_run && span_equals(message->id, SPAN(RUN_ID)))
        watch_terminal_response(message);
    else
        step.replies++;
}

static void watch_to_executor(const struct rpc_message *message)
{
    struct known *run = &step.world->run;
    require(run->stage == RUNNING, "only a ready executor with no verdict is sent anything");
    require(run->has_program != (message->kind == RPC_REQUEST), "the program goes first, and once");
    run->has_program = true;
    if (message->kind == RPC_REQUEST)
        return;
    size_t call = call_number(number_after(message->id, ""));
    long meant_for = number_after(message->body, "\"for\":");
    require(meant_for < 0 ? step.may_send_fault && message->kind == RPC_ERROR
                          : meant_for > 0 && (uint64_t)meant_for == run->outer_ids[call],
            "an answer reaches only the call that it was meant for");
    run->is_owed[call] = false;
}

static void watch_queue(const struct outbox *outbox, size_t *seen,
                        void (*watch)(const struct rpc_message *message))
{
    struct cursor queue = cursor_over(outbox_pending(outbox));
    for (queue.at = *seen; queue.at < queue.size;) {
        struct frame_parser parser = {.limit = MESSAGE_BYTES + RPC_ENVELOPE_ROOM};
        struct span body;
        struct rpc_message message;
        struct fault fault;
        require(frame_parse(&parser, &queue, &body) == FRAME_LAST_PIECE &&
                    rpc_decode(body, &message, &fault),
                "a queue holds only whole JSON-RPC messages");
        *seen = queue.at;
        watch(&message);
    }
}

/* The host calls this before it acts, so messages and actions are seen in their true order. */
void watch_queues(void)
{
    struct world *world = step.world;
    watch_queue(&world->connection.to_peer, &step.peer_seen, watch_to_peer);
    struct outbox *outbox = connection_to_executor(&world->connection);
    if (outbox && world->run.stage != IDLE && world->run.stage != RELEASED)
        watch_queue(outbox, &world->executor_seen, watch_to_executor);
}

static void watch_verdict(const struct world *before, int verdict)
{
    struct known *run = &step.world->run;
    bool was_signalled = before->run.stage == SIGNALLED;
    if (was_signalled && !(before->run.verdict == RPC_CRASHED && verdict == RPC_FORBIDDEN_CALL))
        verdict = before->run.verdict;

    if (step.ending != GOES_ON)
        require(step.ending == verdict || (step.lacked_memory && step.ending == RPC_INTERNAL_ERROR),
                "a run ends only for a cause, and the first cause gives the code");
    else if (run->stage == SIGNALLED)
        require(verdict != GOES_ON && verdict != RPC_OK, "a run is signalled only for a cause");
    else
        require(run->stage == IDLE || verdict == GOES_ON, "a run with cause to end does end");

    if (run->stage != SIGNALLED)
        return;
    run->verdict = verdict;
    bool is_abusive = step.reading == READS_TOO_MUCH_MEMORY || step.reading == READS_NOTHING;
    require(step.was_killed || (verdict == RPC_TIMEOUT ? !is_abusive : was_signalled),
            "only a timeout is given grace, and not to allocate in");
}

void watch_step(const struct world *before, int verdict)
{
    struct world *world = step.world;
    struct connection *connection = &world->connection;
    watch_queues();
    require(world->run.stage != RELEASED, "the kill is followed by a terminal response");
    require((world->run.stage != IDLE) == (connection->run != NULL),
            "a run lasts from its acceptance to its terminal response");
    require(step.ends_recorded == (step.ending != GOES_ON), "the audit log has each end once");
    watch_verdict(before, verdict);

    require(step.replies == step.replies_due || (step.replies == 0 && connection->failed),
            "each request gets one reply, and nothing else gets any");
    require(connection->failed == before->connection.failed || step.lacked_memory,
            "a connection is given up only for want of memory");
    require(!connection->failed || !connection->run, "a connection that is given up has no run");
    require(connection_wants_executor_input(connection) &&
                (connection_wants_peer_input(connection) || world->run.stage == RUNNING),
            "no deadlock: a peer waits only for a running executor, which is still read");
    require(step.blocks == world_count_blocks(world), "no memory is leaked");
}
