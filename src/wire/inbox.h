/* Joins the pieces of Content-Length frames into whole messages. Holds at most one, the limit. */
#pragma once

#include "wire/buffer.h"
#include "wire/frame.h"

enum inbox_event {
    INBOX_MORE, /* the input is used up */
    INBOX_MESSAGE,
    INBOX_OVERSIZED, /* a message is being skipped; the stream goes on */
    INBOX_NO_MEMORY, /* a message was lost; the stream goes on */
    INBOX_BROKEN,    /* see parser.fault */
};

/* Zeroed but for parser.limit, an inbox stands at the start of a stream. */
struct inbox {
    struct frame_parser parser;
    struct buffer body;
    bool delivered;
};

/* The message is valid until the next call, and no longer than the input's bytes. */
MUST_USE enum inbox_event inbox_next(struct inbox *inbox, struct cursor *input,
                                     struct span *message);
void inbox_free(struct inbox *inbox);
