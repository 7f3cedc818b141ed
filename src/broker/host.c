/* Does for a connection's state machine what takes system calls, and carries its executor's bytes.
 */
#include "broker/peer.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    RUNS_PER_TRIM = 128 /* or every free page that some run once touched would stay resident */
};

static uint64_t now_ms(void *self)
{
    (void)self;
    return loop_now_ms();
}

static bool acquire(void *self, struct span id, struct span code, const struct limits *limits,
                    struct rpc_fault *fault)
{
    struct peer *peer = self;
    struct broker *broker = peer->broker;
    peer->subject.run = ++broker->last_run;
    if (!audit_run(&broker->audit, peer->subject, id, code))
        return rpc_fail(fault, RPC_UNAVAILABLE,
                        "sandbox unavailable: the audit log can't be written: %s",
                        strerror(broker->audit.error));
    if (broker_is_stopping(broker))
        return rpc_fail(fault, RPC_CANCELLED, "cancelled: the broker is shutting down");
    if (broker->run_count >= broker->config->max_runs)
        return rpc_fail(fault, RPC_BUSY, "busy: %zu runs are under way; wait, or raise --max-runs",
                        broker->run_count);
    peer->executor = pool_claim(&broker->pool, limits, peer);
    if (!peer->executor)
        return rpc_fail(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
    broker->run_count++;
    peer->tick_ms = loop_now_ms() + CONNECTION_TICK_MS;
    return true;
}

static bool measure(void *self, struct usage *usage)
{
    struct peer *peer = self;
    usage->cpu_ms += peer->cpu_before_ms;
    bool is_visible = child_measure(&peer->executor->child, usage);
    if (peer->executor->state == EXECUTOR_EXITED)
        child_account(&peer->executor->final, usage);
    usage->cpu_ms -= peer->cpu_before_ms;
    return is_visible;
}

static void send_signal(void *self, bool kill)
{
    struct peer *peer = self;
    child_signal(&peer->executor->child, kill ? SIGKILL : SIGTERM);
}

static void release(void *self)
{
    struct peer *peer = self;
    if (!peer->executor)
        return;
    pool_release(peer->executor);
    peer->executor = NULL;
    peer->broker->run_count--;
}

static struct span describe(void *self)
{
    struct peer *peer = self;
    return buffer_span(&peer->broker->pool.description);
}

static void record_call(void *self, const struct call_record *record)
{
    struct peer *peer = self;
    audit_call(&peer->broker->audit, peer->subject, record);
}

static void record_end(void *self, const struct end_record *record)
{
    struct peer *peer = self;
    audit_end(&peer->broker->audit, peer->subject, record);
    if (peer->subject.run % RUNS_PER_TRIM == 0)
        malloc_trim(0);
    peer->subject.run = 0;
    peer->active_ms = loop_now_ms();
}

const struct host peer_host = {now_ms,  acquire,  measure,     send_signal,
                               release, describe, record_call, record_end};

/* True if there may be more. A plain recv discards any descriptors that were sent along. */
static bool read_executor(struct peer *peer)
{
    uint8_t bytes[PEER_READ_SIZE];
    struct watch *channel = &peer->executor->channel;
    ssize_t size = channel->fd < 0 ? 0 : recv(channel->fd, bytes, sizeof bytes, MSG_DONTWAIT);
    if (size > 0) {
        connection_on_bytes(&peer->connection, (struct span){bytes, (size_t)size});
    } else if (size == 0 || errno != EAGAIN) {
        loop_close_watch(&peer->broker->loop, channel);
        connection_on_hang_up(&peer->connection);
    }
    return size > 0 && peer->executor;
}

static void handle_executor(void *self, uint32_t events)
{
    struct peer *peer = self;
    if (events & ~(uint32_t)EPOLLOUT)
        read_executor(peer);
    peer_settle(peer);
}

/* What can't be delivered is dropped: whether the executor has gone shows when we read. */
static void write_executor(struct peer *peer)
{
    struct outbox *outbox = connection_to_executor(&peer->connection);
    struct span pending = outbox ? outbox_pending(outbox) : SPAN_EMPTY;
    if (pending.size == 0)
        return;
    ssize_t size =
        send(peer->executor->channel.fd, pending.bytes, pending.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size >= 0 || errno != EAGAIN)
        outbox_consume(outbox, size >= 0 ? (size_t)size : pending.size);
}

static void begin_run(struct peer *peer)
{
    struct executor *executor = peer->executor;
    executor->state = EXECUTOR_USED;
    executor->channel.handle = handle_executor;
    executor->channel.self = peer;
    peer->cpu_before_ms = child_cpu_ms(&executor->child);
    connection_on_ready(&peer->connection);
}

/* Its last bytes come first. They are at most one socket buffer. */
static void end_run(struct peer *peer)
{
    int status = peer->executor->status;
    while (read_executor(peer))
        continue;
    connection_on_exit(&peer->connection, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                       WEXITSTATUS(status));
}

void host_settle_run(struct peer *peer)
{
    struct loop *loop = &peer->broker->loop;
    if (!peer->executor)
        return;
    if (peer->executor->state == EXECUTOR_READY)
        begin_run(peer);
    else if (peer->executor->state == EXECUTOR_FAILED)
        connection_on_unavailable(&peer->connection, peer->broker->pool.failure);
    else if (peer->executor->state == EXECUTOR_EXITED)
        end_run(peer);

    while (peer->executor && loop_is_due(loop, peer->tick_ms)) {
        connection_on_tick(&peer->connection);
        peer->tick_ms = loop_now_ms() + CONNECTION_TICK_MS;
    }
    write_executor(peer);
}

bool host_watch_executor(struct peer *peer)
{
    struct executor *executor = peer->executor;
    if (!executor || executor->state != EXECUTOR_USED || executor->channel.fd < 0)
        return true;
    struct outbox *outbox = connection_to_executor(&peer->connection);
    uint32_t input = connection_wants_executor_input(&peer->connection) ? EPOLLIN : 0;
    uint32_t output = outbox && outbox_pending(outbox).size > 0 ? EPOLLOUT : 0;
    return loop_watch(&peer->broker->loop, &executor->channel, input | output);
}
