#include "broker/peer.h"

#include "broker/log.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* After the last run has ended, how long a stopping broker lets its peers read. */
enum {
    FAREWELL_MS = 2000
};

static bool wants_input(const struct peer *peer)
{
    return !peer->connection.input_ended &&
           (peer->state != PEER_OPEN || connection_wants_peer_input(&peer->connection));
}

/* A socket's errors are its peer's affair. On stdio they are the operator's, but for a hang-up. */
static void lose_peer(struct peer *peer, const char *action)
{
    if (peer->output.fd >= 0 && errno != EPIPE && errno != ECONNRESET) {
        log_line("can't %s: %s", action, strerror(errno));
        peer->broker->exit = BROKER_FAILED;
    }
    peer->state = PEER_GONE;
}

static void read_input(struct peer *peer)
{
    uint8_t bytes[PEER_READ_SIZE];
    ssize_t size = read(peer->input.fd, bytes, sizeof bytes);
    if (size > 0 && peer->state < PEER_CLOSING)
        peer->transport->feed(peer, (struct span){bytes, (size_t)size});
    else if (size > 0)
        peer->active_ms = loop_now_ms();
    else if (size == 0)
        peer->transport->end_input(peer);
    else if (errno != EAGAIN)
        lose_peer(peer, "read standard input");
}

static void handle_input(void *self, uint32_t events)
{
    struct peer *peer = self;
    if (wants_input(peer) && (events & ~(uint32_t)EPOLLOUT))
        read_input(peer);
    else if (peer->output.fd < 0 && (events & (EPOLLERR | EPOLLHUP | EPOLLRDHUP)))
        peer->state = PEER_GONE;
    peer_settle(peer);
}

static void handle_output(void *self, uint32_t events)
{
    struct peer *peer = self;
    if (events & (EPOLLERR | EPOLLHUP))
        peer->state = PEER_GONE;
    peer_settle(peer);
}

struct peer *peer_new(struct broker *broker, const struct transport *transport, int input,
                      int output)
{
    struct peer *peer = calloc(1, sizeof *peer);
    if (!peer)
        return NULL;
    peer->next = broker->peers;
    peer->broker = broker;
    peer->transport = transport;
    peer->input = (struct watch){input, handle_input, peer, 0};
    peer->output = (struct watch){output, handle_output, peer, 0};
    peer->subject.connection = ++broker->last_connection;
    peer->connection =
        (struct connection){.host = &peer_host, .self = peer, .limits = &broker->config->limits};
    broker->peers = peer;
    broker->peer_count++;
    return peer;
}

void peer_open(struct peer *peer)
{
    peer->state = PEER_OPEN;
    peer->is_counted = true;
    peer->broker->open_count++;
    peer->due_ms = LOOP_NEVER;
    peer->active_ms = loop_now_ms();
    struct control_member address = {"peer", peer->address, 0};
    audit_event(&peer->broker->audit, "connect", peer->subject, &address, 1);
}

static void stop_serving(struct peer *peer, const char *reason)
{
    connection_stop(&peer->connection, reason);
    if (!peer->is_counted)
        return;
    peer->is_counted = false;
    peer->broker->open_count--;
    struct control_member why = {"reason", reason, 0};
    audit_event(&peer->broker->audit, "disconnect", peer->subject, &why, 1);
}

void peer_begin_closing(struct peer *peer, const char *reason, uint64_t due_ms)
{
    stop_serving(peer, reason);
    peer->state = PEER_CLOSING;
    peer->due_ms = due_ms;
}

static void peer_free(struct peer *peer)
{
    struct broker *broker = peer->broker;
    stop_serving(peer, "the orchestrator went away");
    peer->transport->free(peer);
    connection_free(&peer->connection);
    loop_close_watch(&broker->loop, &peer->input);
    loop_close_watch(&broker->loop, &peer->output);

    struct peer **link = &broker->peers;
    while (*link != peer)
        link = &(*link)->next;
    *link = peer->next;
    broker->peer_count--;
    free(peer);
}

/* While the broker drains, a peer stays only as long as its run does. */
static void check_hang_up(struct peer *peer)
{
    struct broker *broker = peer->broker;
    bool is_stopping = broker_is_stopping(broker);
    if (peer->state < PEER_CLOSING && peer->connection.failed)
        peer->transport->hang_up(peer, RPC_NO_MEMORY);
    if (peer->state < PEER_CLOSING && is_stopping &&
        (!peer->connection.run || loop_is_due(&broker->loop, broker->stop_ms)))
        peer->transport->hang_up(peer, "the broker is shutting down");
    if (loop_is_due(&broker->loop, peer->due_ms) ||
        (is_stopping && loop_is_due(&broker->loop, broker->stop_ms + FAREWELL_MS)))
        peer->state = PEER_GONE;
}

static void write_output(struct peer *peer)
{
    struct outbox *outbox = &peer->connection.to_peer;
    struct span pending = outbox_pending(outbox);
    int fd = peer->output.fd >= 0 ? peer->output.fd : peer->input.fd;
    while (pending.size > 0) {
        ssize_t size = write(fd, pending.bytes, pending.size);
        if (size < 0 && errno != EAGAIN)
            lose_peer(peer, "write standard output");
        if (size <= 0)
            return;
        outbox_consume(outbox, (size_t)size);
        pending = outbox_pending(outbox);
    }
    if (!peer->connection.run)
        outbox_trim(outbox);
    if (peer->state == PEER_CLOSING)
        peer->transport->finished(peer);
}

static bool watch_descriptors(struct peer *peer)
{
    struct loop *loop = &peer->broker->loop;
    uint32_t input = wants_input(peer) ? EPOLLIN : 0;
    uint32_t output = outbox_pending(&peer->connection.to_peer).size > 0 ? EPOLLOUT : 0;
    if (peer->output.fd < 0)
        return loop_watch(loop, &peer->input, input | output | EPOLLRDHUP);
    return loop_watch(loop, &peer->input, input) &&
           loop_watch(loop, &peer->output, output | EPOLLERR);
}

void peer_settle(struct peer *peer)
{
    if (peer->state == PEER_OPEN) {
        host_settle_run(peer);
        peer->transport->tend(peer);
    }
    check_hang_up(peer);
    if (peer->state != PEER_GONE)
        write_output(peer);
    if (peer->state == PEER_GONE || !watch_descriptors(peer) || !host_watch_executor(peer))
        peer_free(peer);
}
