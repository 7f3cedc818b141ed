/*
 * All that cJSON does: it reads short, validated numbers and prints the broker's own values. It
 * never sees a payload, because it is lax about grammar and loses digits and zero bytes.
 */
#pragma once

#include "wire/buffer.h"

enum {
    CONTROL_MAX_NUMBER_SIZE = 32
};

/* Below this, cJSON reads and prints whole numbers exactly. */
#define CONTROL_MAX_COUNT UINT64_C(999999999999999)

enum control_result {
    CONTROL_OK,
    CONTROL_NOT_A_COUNT,
    CONTROL_NO_MEMORY,
};

/* Reads a whole, non-negative number, such as 5, 5.0 or 5e3. Saturates at CONTROL_MAX_COUNT. */
MUST_USE enum control_result control_read_count(struct span number, uint64_t *count);

struct control_member {
    const char *name;
    const char *text; /* valid UTF-8, or NULL for the number */
    int64_t number;
};

/* Appends members without their braces, as in "a":1,"b":"c". */
void control_put_members(struct buffer *buffer, const struct control_member *members, size_t count);
void control_put_object(struct buffer *buffer, const struct control_member *members, size_t count);
