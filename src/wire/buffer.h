/*
 * Growable bytes, which the buffer owns. A zeroed buffer is empty. A failed allocation sticks:
 * later writes do nothing, so a builder checks `failed` once, at its end.
 */
#pragma once

#include "wire/span.h"

struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for this many more bytes. Failure changes nothing, not even `failed`. */
MUST_USE bool buffer_reserve(struct buffer *buffer, size_t more);

void buffer_put(struct buffer *buffer, struct span bytes);
void buffer_free(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return buffer->size > 0 ? (struct span){buffer->bytes, buffer->size} : SPAN_EMPTY;
}
