/*
 * Frames messages and queues them until the peer takes them. A message is queued whole or not at
 * all. Every send leaves a reserve allocated, so that a run's last words need no memory.
 */
#pragma once

#include "wire/buffer.h"

#define OUTBOX_RESERVE 1024

enum outbox_framing {
    OUTBOX_CONTENT_LENGTH,
    OUTBOX_WEBSOCKET,
};

/* Zeroed, an outbox is empty and frames by Content-Length. Its owner frees the queue. */
struct outbox {
    enum outbox_framing framing;
    struct buffer queue;
    size_t taken;
    size_t start;     /* of the message that is being written */
    bool sealed;      /* nothing more may follow: sends succeed, and are discarded */
    bool use_reserve; /* sends may use the reserve up */
};

/* Write a message into the buffer that this returns, and then call outbox_end. */
struct buffer *outbox_begin(struct outbox *outbox);

/* Frames the message. If memory ran out anywhere on the way, it takes the message back. */
MUST_USE bool outbox_end(struct outbox *outbox);

/* Queues bytes that need no framing. */
MUST_USE bool outbox_send_raw(struct outbox *outbox, struct span bytes);

struct span outbox_pending(const struct outbox *outbox);
void outbox_consume(struct outbox *outbox, size_t size);

/* Gives back the memory of a large queue that has drained. */
void outbox_trim(struct outbox *outbox);
