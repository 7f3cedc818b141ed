/* The reference reading of an `execute` request's params. */
#pragma once

#include "model/value.h"
#include "run/request.h"

/* Must the params be accepted? If so, `limits` becomes those of the run. */
bool request_predict(const struct value *params, const struct limits *ceiling,
                     struct limits *limits);

/* These three are about a request that is accepted. */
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
