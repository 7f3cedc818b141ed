/* The command line. Strings that it allocates last as long as the process. */
#pragma once

#include "broker/config.h"

enum command {
    COMMAND_RUN = 1 << 0,
    COMMAND_SERVE = 1 << 1,
    COMMAND_DOCTOR = 1 << 2,
    COMMAND_POLICY = 1 << 3,
};

enum exit_status {
    EXIT_COMPLETED = 0,
    EXIT_PROGRAM_ERROR = 1,
    EXIT_USAGE = 2,
    EXIT_ENDED = 3,
    EXIT_UNAVAILABLE = 4,
};

enum {
    OPTIONS_MAX_LIST = 256
};

struct option_list {
    const char *items[OPTIONS_MAX_LIST];
    size_t count;
};

struct options {
    enum command command;
    struct config config;
    bool stdio, json;
    const char *program, *out;
    struct option_list inputs, files;
};

/* Reads what follows the command's name. Logs one line on failure. */
MUST_USE bool options_parse(struct options *options, enum command command, char **arguments);

/* Adds key=value for glovebox-executor. */
MUST_USE bool options_add_setting(struct options *options, const char *key, const char *value);
