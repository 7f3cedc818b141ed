/*
 * Growable bytes, which the buffer owns. A zeroed buffer is empty. A failed allocation sticks:
 * later writes do nothing, so a builder checks `failed` once, at its end.
 */
#pragma once

#include "wire/span.h"

#define BUFFER_MAX_FORMATTED 1024

struct buffer {
    uint8_t *bytes;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Makes room for this many more bytes. Failure changes nothing, not even `failed`. */
MUST_USE bool buffer_reserve(struct buffer *buffer, size_t more);

void buffer_put(struct buffer *buffer, struct span bytes);

/* For short text, of at most BUFFER_MAX_FORMATTED bytes. Longer text makes the buffer fail. */
PRINTF_LIKE(2, 3) void buffer_format(struct buffer *buffer, const char *format, ...);
void buffer_free(struct buffer *buffer);

static inline struct span buffer_span(const struct buffer *buffer)
{
    return buffer->size > 0 ? (struct span){buffer->bytes, buffer->size} : SPAN_EMPTY;
}
