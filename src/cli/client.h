/*
 * One run, for `run` and `doctor`, as an ordinary orchestrator of a broker in a child process.
 * That way the broker drops its privileges, and only this process touches the user's files.
 */
#pragma once

#include "cli/options.h"

/* `params` are those of `execute`. Prints the output or the response, and saves returned files. */
enum exit_status client_run(struct options *options, struct span params);

/* params.c: builds the params from the program's file, --input and --file. Logs a failure. */
MUST_USE bool params_build(const struct options *options, struct buffer *params);

/* Appends a JSON string. Text that isn't UTF-8 goes byte by byte, for the engine to decode. */
void params_put_string(struct buffer *params, struct span text);

/* save.c: writes a result's `files` beneath the folder, and nowhere else. Logs each failure. */
MUST_USE bool save_files(int folder, struct span files);
