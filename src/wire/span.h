/* Borrowed bytes, and the one cursor through which untrusted bytes are read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A function that can fail returns false, and its caller may not ignore that. */
#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

struct span {
    const uint8_t *bytes;
    size_t size;
};

#define SPAN(literal) ((struct span){(const uint8_t *)(literal), sizeof(literal) - 1})
#define SPAN_EMPTY SPAN("")
#define SPAN_ARGUMENTS(span) (int)(span).size, (const char *)(span).bytes /* for %.*s */

static inline struct span span_of_string(const char *string)
{
    return (struct span){(const uint8_t *)string, strlen(string)};
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

struct cursor {
    const uint8_t *bytes;
    size_t size;
    size_t at; /* never beyond size */
};

enum {
    CURSOR_END = -1
};

static inline struct cursor cursor_over(struct span span)
{
    return (struct cursor){span.bytes, span.size, 0};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->at;
}

static inline int cursor_peek(const struct cursor *cursor)
{
    return cursor->at < cursor->size ? cursor->bytes[cursor->at] : CURSOR_END;
}

static inline int cursor_next(struct cursor *cursor)
{
    return cursor->at < cursor->size ? cursor->bytes[cursor->at++] : CURSOR_END;
}

/* Steps over the next byte if it is the wanted one. */
static inline bool cursor_accept(struct cursor *cursor, uint8_t wanted)
{
    if (cursor_peek(cursor) != wanted)
        return false;
    cursor->at++;
    return true;
}

/* What the cursor has passed since it stood at start. */
static inline struct span cursor_since(const struct cursor *cursor, size_t start)
{
    return (struct span){cursor->bytes + start, cursor->at - start};
}

/* Takes as many bytes as are there, up to most. */
static inline struct span cursor_take(struct cursor *cursor, uint64_t most)
{
    size_t start = cursor->at;
    cursor->at += most < cursor_left(cursor) ? (size_t)most : cursor_left(cursor);
    return cursor_since(cursor, start);
}

/* Takes the bytes before the next stop, or all that are left. The stop itself stays. */
static inline struct span cursor_take_until(struct cursor *cursor, uint8_t stop)
{
    size_t start = cursor->at;
    while (cursor->at < cursor->size && cursor->bytes[cursor->at] != stop)
        cursor->at++;
    return cursor_since(cursor, start);
}
