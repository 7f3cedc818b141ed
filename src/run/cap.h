/*
 * The output cap: keeps the head and the tail of one stream, and counts what falls between. The
 * limit is on the text as JSON will encode it. The caller owns the storage.
 */
#pragma once

#include "wire/span.h"

#define CAP_MARK_ROOM 64

/* Zeroed but for its storage, of `limit` bytes, a cap is empty. A cost is an encoded size. */
struct cap {
    uint8_t *storage; /* the head, and after it a ring for the tail */
    size_t limit;
    size_t head_size, head_cost;
    bool head_closed;
    size_t tail_start, tail_size, tail_cost;
    uint64_t dropped; /* bytes of UTF-8 */
};

static inline bool cap_is_valid(const struct cap *cap)
{
    return cap->head_size <= cap->head_cost && cap->head_cost <= cap->limit / 2 &&
           cap->tail_cost <= cap->limit - cap->head_cost &&
           cap->tail_size <= cap->limit - cap->head_size &&
           (cap->tail_start == 0 || cap->tail_start < cap->limit - cap->head_size) &&
           (cap->head_closed ||
            (cap->tail_size == 0 && cap->tail_start == 0 && cap->tail_cost == 0));
}

/* Takes whole characters of UTF-8. */
void cap_add(struct cap *cap, struct span text);

/* What was kept, in order. The head only ever grows, so it can be sent on at once. */
struct cap_text {
    struct span head;
    bool has_mark; /* something was dropped here, and CAP_MARK_ROOM is free for saying so */
    struct span tail[2];
};

static inline struct span cap_head(const struct cap *cap)
{
    return (struct span){cap->storage, cap->head_size};
}

/* Makes room for the mark and cuts the tail at a character. Doing it again changes nothing. */
struct cap_text cap_finish(struct cap *cap);
