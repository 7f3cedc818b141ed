/* The limits of a run. One table gives their names and ranges to the flags and to the protocol. */
#pragma once

#include "wire/rpc.h"

enum limit {
    LIMIT_TIMEOUT_MS,
    LIMIT_DEADLINE_MS,
    LIMIT_MEMORY_MB,
    LIMIT_SCRATCH_MB,
    LIMIT_MESSAGE_BYTES,
    LIMIT_OUTPUT_BYTES,
    LIMIT_TOOL_CALLS,
    LIMIT_THREADS,
    LIMIT_COUNT,
};

struct limits {
    uint64_t of[LIMIT_COUNT];
};

struct limit_rule {
    const char *name; /* the flag has dashes for its underscores */
    uint64_t standard;
    uint64_t least;
    uint64_t most;
};

extern const struct limit_rule limit_rules[LIMIT_COUNT];

struct limits limits_standard(void);

/* The most output per stream with which a terminal response still fits in one message. */
uint64_t limits_output_ceiling(const struct limits *limits);

/* Applies an `execute` request's `limits` object. A value above the present one changes nothing. */
MUST_USE bool limits_lower(struct limits *limits, struct span object, struct rpc_fault *fault);

/* Appends the limits as a JSON object. */
void limits_put(struct buffer *buffer, const struct limits *limits);
