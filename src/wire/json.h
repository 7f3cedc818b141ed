/*
 * The strict JSON scanner: RFC 8259 in valid UTF-8, without allocation or recursion. It builds no
 * values. It yields spans of the input, so payloads cross the broker as their original bytes.
 */
#pragma once

#include "wire/span.h"

#define JSON_MAX_DEPTH 256

/* Steps over one value. On failure the cursor stands at the fault. */
MUST_USE bool json_skip_value(struct cursor *cursor, size_t max_depth);

/* Is the rest of the input one value, with nothing but white space around it? */
MUST_USE bool json_scan_document(struct cursor *cursor);

/* Validates a document that is an object or an array, while handing out its members. */
struct json_walk {
    struct cursor cursor;
    uint8_t closer;
    bool started;
    bool over;
    bool valid; /* once over: was the whole document well formed? */
};

struct json_walk json_walk_begin(struct span document);

/* False after the last member, or at a fault. A key keeps its quotes; an array's are empty. */
MUST_USE bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value);
