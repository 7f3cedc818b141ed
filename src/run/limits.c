#include "run/limits.h"

#include "wire/control.h"

#include <inttypes.h>

/* Beside the two streams: the envelope, the error's message, `dropped` and `usage`. */
enum {
    RESPONSE_ROOM = 1024
};

const struct limit_rule limit_rules[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT_MS] = {"timeout_ms", 30000, 1, INT32_MAX},
    [LIMIT_DEADLINE_MS] = {"deadline_ms", 600000, 1, INT32_MAX},
    [LIMIT_MEMORY_MB] = {"memory_mb", 512, 1, 1 << 22},
    [LIMIT_SCRATCH_MB] = {"scratch_mb", 64, 1, 1 << 20},
    [LIMIT_MESSAGE_BYTES] = {"max_message_bytes", 1 << 20, 2048, 1 << 28},
    [LIMIT_OUTPUT_BYTES] = {"max_output_bytes", 1 << 17, 0, 1 << 27},
    [LIMIT_TOOL_CALLS] = {"max_tool_calls", 10000, 0, INT32_MAX},
    [LIMIT_THREADS] = {"max_threads", 32, 0, 4096},
};

struct limits limits_standard(void)
{
    struct limits limits;
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        limits.of[i] = limit_rules[i].standard;
    return limits;
}

uint64_t limits_output_ceiling(const struct limits *limits)
{
    return (limits->of[LIMIT_MESSAGE_BYTES] - RESPONSE_ROOM) / 2;
}

static void lower(uint64_t *limit, uint64_t value)
{
    if (value < *limit)
        *limit = value;
}

bool limits_lower(struct limits *limits, struct span object, struct rpc_fault *fault)
{
    struct field fields[LIMIT_COUNT];
    struct span values[LIMIT_COUNT];
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        fields[i] = (struct field){limit_rules[i].name, FIELD_OPTIONAL | FIELD_NUMBER};
    if (!rpc_pick(object, "limits", fields, LIMIT_COUNT, values, fault))
        return false;

    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        uint64_t value = limits->of[i];
        enum control_result result =
            values[i].size > 0 ? control_read_count(values[i], &value) : CONTROL_OK;
        if (result == CONTROL_NO_MEMORY)
            return rpc_fail(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
        if (result != CONTROL_OK || value < limit_rules[i].least)
            return rpc_fail(fault, RPC_INVALID_PARAMS,
                            "limits: %s must be a whole number, at least %" PRIu64,
                            limit_rules[i].name, limit_rules[i].least);
        lower(&limits->of[i], value);
    }
    lower(&limits->of[LIMIT_OUTPUT_BYTES], limits_output_ceiling(limits));
    return true;
}

void limits_put(struct buffer *buffer, const struct limits *limits)
{
    struct control_member members[LIMIT_COUNT];
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        members[i] = (struct control_member){limit_rules[i].name, NULL, (int64_t)limits->of[i]};
    control_put_object(buffer, members, LIMIT_COUNT);
}
