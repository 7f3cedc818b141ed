/*
 * The reader of `glovebox run` on real descriptors: a socket whose other end the test holds, files
 * in memory for stdout and stderr, and a temporary folder for --out.
 */
#pragma once

#include "../support.h"

#include "reader/reader.h"

struct console {
    struct settings settings;
    struct reader reader;
    int broker;    /* the test's end of the socket */
    int top;       /* holds the --out folder, which is named "out" */
    int stdout_fd; /* what stands in for stdout; a test may replace it */

    bool is_slow; /* the socket takes one byte, and then none until the reader has waited */

    /* After console_converse. */
    size_t waits;
    struct outbox sent;
    const char *printed, *complained;
};

extern struct console console;

/* Returns the new reader. It has no --out folder until console_keep_files. */
struct reader *console_reset(void);
void console_keep_files(void);

/* A file in memory, to be read from its start. The next console_reset closes it. */
int console_file(struct span contents);

/* Queues a message from the broker. */
void console_tell(struct span message);

/* Lets the reader hear all that is queued, and then the end of the stream. */
void console_converse(void);

/* The contents of a file beneath `top`, or "(none)". */
const char *console_read(const char *path);
