/* The reference reading of the params that ask for a run, a session or a step. */
#pragma once

#include "model/value.h"
#include "run/request.h"

/* Must the params be accepted? If so, `limits` becomes those of the run. */
bool request_predict(const struct value *params, enum request_kind kind,
                     const struct limits *ceiling, struct limits *limits);

/* Is this a whole number of at most 32 characters? A very large one saturates. */
bool request_read_count(const struct value *value, uint64_t *count);

/* These are about a request that is accepted. */
uint64_t request_queue_ms(const struct value *params);
bool request_asks_stream(const struct value *params);
bool request_lists_tool(const struct value *params, struct span name);
bool request_has_id(const struct value *id, const struct value *other);

struct shape {
    const char *name;
    enum value_type type;
    bool is_required;
};

/* Is this an object with no other members, none twice, and each of its type or else absent? */
bool shape_fits(const struct value *object, const struct shape *shapes, size_t count);

/* Is this absent, or an object whose values are all strings? */
bool shape_is_files(const struct value *object);
