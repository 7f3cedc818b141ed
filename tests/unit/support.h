/* What the unit tests share: readable JSON, transcripts, chunks and allocations that fail. */
#pragma once

#include "wire/outbox.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Formats, and turns each ' into ". The text lasts for 16 more calls. */
PRINTF_LIKE(1, 2) struct span json(const char *format, ...);

/* A string of this many of the letter, which lasts until the next call. */
const char *repeat(char letter, size_t count);

/* The bytes as a string, which lasts for 16 more calls of this or of json(). */
const char *string_of(struct span bytes);

#define assert_span(actual, expected) assert_string_equal(string_of(actual), string_of(expected))
#define assert_contains(text, part) \
    assert_string_equal(strstr(text, string_of(part)) ? string_of(part) : (text), string_of(part))

/* What happened, in order, to be compared as one string. */
struct transcript {
    char text[1 << 14];
    size_t size;
};

PRINTF_LIKE(2, 3) void transcribe(struct transcript *transcript, const char *format, ...);

/*
 * The ways to cut an input: in two at each boundary, and last into single bytes. Every chunk is
 * an allocation of its own size, freed by the next call, so ASan sees a stray or a late read.
 */
struct chunks {
    struct span input;
    size_t way;
    size_t at;
    uint8_t *copy;
};

static inline size_t chunks_count_ways(struct span input)
{
    return input.size + 1;
}

bool chunks_next(struct chunks *chunks, struct cursor *chunk);

/* Empties the outbox. The text lasts as that of string_of() does. */
struct span drain(struct outbox *outbox);

/* After `spared` more allocations, `count` fail. */
void allocations_fail(size_t spared, size_t count);

/* Lets them succeed again. True if any had failed. */
bool allocations_restore(void);

/* One for each file. Each returns the number of its tests that failed. */
int test_frame(void);
int test_json(void);
int test_text(void);
int test_rpc(void);
int test_http(void);
int test_websocket(void);
int test_cap(void);
int test_requests(void);
int test_calls(void);
int test_endings(void);
