/*
 * Finds the frames in a Content-Length stream, however it is cut into chunks. The parser stores no
 * input and allocates nothing: a body comes back in pieces of the caller's own chunks.
 */
#pragma once

#include "wire/span.h"

enum {
    FRAME_MAX_HEADER_BYTES = 8192
};
#define FRAME_MAX_LENGTH UINT64_C(999999999999999999)
#define FRAME_LENGTH_NAME "content-length"

enum frame_state {
    FRAME_IN_NAME,
    FRAME_IN_OTHER_VALUE,
    FRAME_BEFORE_DIGITS,
    FRAME_IN_DIGITS,
    FRAME_AFTER_DIGITS,
    FRAME_IN_BODY,
    FRAME_SKIPPING,
    FRAME_FAILED,
};

enum frame_event {
    FRAME_MORE,       /* the input is used up */
    FRAME_PIECE,      /* part of a body */
    FRAME_LAST_PIECE, /* the rest of a body, or all of it */
    FRAME_OVERSIZED,  /* a body above the limit comes next, and will be skipped */
    FRAME_BROKEN,     /* see `fault`; the stream can't be resumed */
};

/* Zeroed but for its limit, a parser stands at the start of a stream. */
struct frame_parser {
    size_t limit;
    enum frame_state state;
    size_t header_size;
    size_t name_size;
    bool name_differs; /* from FRAME_LENGTH_NAME */
    bool after_return;
    bool has_length;
    uint64_t length; /* once the header is over: what is left of the body */
    const char *fault;
};

static inline bool frame_is_valid(const struct frame_parser *parser)
{
    return parser->state <= FRAME_FAILED && parser->header_size <= FRAME_MAX_HEADER_BYTES &&
           parser->name_size <= parser->header_size && parser->length <= FRAME_MAX_LENGTH &&
           (parser->state != FRAME_IN_BODY || parser->length <= parser->limit) &&
           (parser->state != FRAME_FAILED || parser->fault != NULL);
}

/* Reads up to the next event. Call it until it says FRAME_MORE or FRAME_BROKEN. */
MUST_USE enum frame_event frame_parse(struct frame_parser *parser, struct cursor *input,
                                      struct span *piece);
