/* The stdio transport: one peer, with Content-Length frames on descriptors 0 and 1. */
#include "broker/log.h"
#include "broker/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static void hang_up(struct peer *peer, const char *reason)
{
    peer_begin_closing(peer, reason, LOOP_NEVER);
}

static void fail_on_header(struct peer *peer)
{
    const char *fault = peer->stdio.inbox.parser.fault;
    connection_on_bad_header(&peer->connection, fault);
    log_line("bad frame header: %s", fault);
    peer->broker->exit = BROKER_FAILED;
    hang_up(peer, "bad frame header");
}

static void feed(struct peer *peer, struct span bytes)
{
    struct cursor input = cursor_over(bytes);
    for (struct span message;;) {
        switch (inbox_next(&peer->stdio.inbox, &input, &message)) {
        case INBOX_MORE:
            return;
        case INBOX_MESSAGE:
            connection_on_message(&peer->connection, message);
            break;
        case INBOX_OVERSIZED:
            connection_on_oversized(&peer->connection);
            break;
        case INBOX_NO_MEMORY:
            connection_on_no_memory(&peer->connection);
            break;
        case INBOX_BROKEN:
            fail_on_header(peer);
            return;
        }
    }
}

static void end_input(struct peer *peer)
{
    const struct frame_parser *parser = &peer->stdio.inbox.parser;
    if (peer->state == PEER_OPEN && parser->state != FRAME_SKIPPING &&
        (parser->state != FRAME_IN_NAME || parser->name_size > 0 || parser->has_length)) {
        log_line("input ended in the middle of a frame");
        peer->broker->exit = BROKER_FAILED;
    }
    connection_on_end_of_input(&peer->connection);
}

static void tend(struct peer *peer)
{
    if (peer->connection.input_ended && !peer->connection.run)
        hang_up(peer, "end of input");
}

static void finished(struct peer *peer)
{
    peer->state = PEER_GONE;
}

/* The flags belong to the open file, which a shell may share with us. */
static void free_stdio(struct peer *peer)
{
    fcntl(STDIN_FILENO, F_SETFL, peer->stdio.input_flags);
    fcntl(STDOUT_FILENO, F_SETFL, peer->stdio.output_flags);
    inbox_free(&peer->stdio.inbox);
}

bool stdio_open(struct broker *broker)
{
    static const struct transport stdio = {feed, end_input, tend, hang_up, finished, free_stdio};
    struct peer *peer = peer_new(broker, &stdio, STDIN_FILENO, STDOUT_FILENO);
    if (!peer)
        return log_line(RPC_NO_MEMORY);
    strcpy(peer->address, "stdio");
    peer->stdio.inbox.parser.limit = broker->config->limits.of[LIMIT_MESSAGE_BYTES];
    peer->stdio.input_flags = fcntl(STDIN_FILENO, F_GETFL);
    peer->stdio.output_flags = fcntl(STDOUT_FILENO, F_GETFL);
    bool is_usable = (fcntl(STDIN_FILENO, F_SETFL, peer->stdio.input_flags | O_NONBLOCK) == 0 &&
                      fcntl(STDOUT_FILENO, F_SETFL, peer->stdio.output_flags | O_NONBLOCK) == 0) ||
                     log_line("stdio: %s", strerror(errno));
    if (is_usable)
        peer_open(peer);
    peer_settle(peer); /* an unopened peer is overdue, and goes */
    return is_usable;
}
