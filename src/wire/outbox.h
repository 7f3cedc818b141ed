/*
 * Frames messages and queues them until the peer takes them. A message is queued whole or not at
 * all. Every send leaves a reserve allocated, so that one last message needs no memory.
 */
#pragma once

#include "wire/buffer.h"

enum {
    OUTBOX_RESERVE = 512
};

enum outbox_framing {
    OUTBOX_CONTENT_LENGTH,
    OUTBOX_WEBSOCKET,
};

/* Zeroed, an outbox is empty and frames by Content-Length. */
struct outbox {
    enum outbox_framing framing;
    struct buffer queue;
    size_t taken;
    bool sealed;      /* nothing more may follow: sends succeed, and are discarded */
    bool use_reserve; /* sends may use the reserve up */
};

/* Queues one message, the concatenation of the parts. */
MUST_USE bool outbox_send(struct outbox *outbox, const struct span *parts, size_t count);

/* Queues bytes that need no framing. */
MUST_USE bool outbox_send_raw(struct outbox *outbox, struct span bytes);

MUST_USE bool outbox_keep_reserve(struct outbox *outbox);
struct span outbox_pending(const struct outbox *outbox);
void outbox_consume(struct outbox *outbox, size_t size);

/* Gives back the memory of a large queue that has drained. */
void outbox_trim(struct outbox *outbox);
void outbox_free(struct outbox *outbox);
