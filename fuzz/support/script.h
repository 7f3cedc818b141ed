/*
 * Reads a script: one event to a line, as a letter and its argument. In a text, ^ stands for CR LF,
 * @ for a counter, and ~ for the padding. These lines mean the same in every script:
 *
 *   ~COUNT TEXT        the padding is TEXT, COUNT times
 *   @NUMBER            sets the counter, to which each text adds one
 *   *COUNT             the next event is repeated that often
 *   !SPARED FAILING    goes to heap_fail
 */
#pragma once

#include "support/fuzz.h"

enum {
    SCRIPT_MAX_TEXT = 1 << 18,
    SCRIPT_MAX_EVENTS = 1500,
    SCRIPT_MAX_BYTES = 2 << 20, /* of all texts; the one that passes this is the last */
};

struct script {
    struct cursor lines;
    struct span line, padding;
    struct tape text;
    uint32_t padding_count, counter, repeats;
    size_t events, bytes;
};

struct script script_begin(struct cursor lines);

/* The next event's letter, which is ASCII. 0 at the end, or once it has had its share of work. */
int script_next(struct script *script, struct cursor *argument);

/* The text is valid until the next call. */
struct span script_expand(struct script *script, struct cursor text);
