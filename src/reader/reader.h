/*
 * The orchestrator in `glovebox run` and `doctor`. It reads a program's bytes, so it runs locked
 * down: it has the descriptors below, and can make files only beneath --out.
 */
#pragma once

#include "run/settings.h"
#include "wire/rpc.h"

enum exit_status {
    EXIT_COMPLETED = 0,
    EXIT_PROGRAM_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_ENDED = 3,
    EXIT_UNAVAILABLE = 4,
};

/* An open file for the program, and the name that it goes by. */
struct source {
    int fd;
    struct span name;
};

/* Where saving has got to. Zeroed but for `out`, which is the --out folder or -1, and `file`. */
struct saver {
    int out;
    int file;           /* that is being written, or -1 */
    struct buffer name; /* of that file, as a JSON string */
    bool has_failed;
};

/* The command line's code fills in the first group before the lock-down. */
struct reader {
    const struct settings *settings;
    int broker;
    bool is_terminal[3];
    struct span code; /* the program, unless it is in `program` */
    int program;
    int inputs[WORDS_MAX];              /* for each --input that names a file; else -1 */
    struct source files[WORDS_MAX + 1]; /* for each --file, and after them for --stdin */
    struct saver saver;

    struct outbox outbox;
    struct buffer large_inputs; /* all inputs, if they don't fit in the request */
    size_t large_inputs_sent;
    struct buffer value, returned; /* for --json: a large value, and the members of `files` */
    uint64_t value_id, received;
    bool has_begun; /* the program may have begun, so the engine's word counts no more */
    bool has_files, is_answered, lost_output;
    enum exit_status status;
};

/* params.c: writes the `execute` request into the outbox. */
MUST_USE bool params_build(struct reader *reader, struct fault *fault);

/* save.c. Appends base64 to the named file beneath --out. It logs a failure, and goes on. */
void save_piece(struct saver *saver, struct span name, struct span base64);

/* Writes all of the bytes, and waits if it must. */
MUST_USE bool save_write(int fd, struct span bytes);

/* transfer.c: answers the engine's request for a piece of large data, or takes one. */
void transfer_answer(struct reader *reader, const struct rpc_message *request);

/* Counts a piece, its file's name if any, and its folders. False once the run has returned too
 * much. */
MUST_USE bool transfer_charge(struct reader *reader, struct span name, struct span data,
                              struct fault *fault);

/*
 * reader.c: sends the request, and prints what comes back until `is_answered` or the broker goes.
 * A message that is lost counts as an answer, with EXIT_ENDED.
 */
void reader_converse(struct reader *reader);
