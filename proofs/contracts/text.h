/* Contracts for the decoding half of wire/text.h, and for the spans of strings. */
#pragma once

#include "assumed.h"

#include "wire/text.h"

/*@ requires is_literal(string);
    assigns \nothing;
    ensures is_readable(\result); */
static inline struct span span_of_string(const char *string);

/*@ requires is_readable(a) && is_readable(b);
    assigns \nothing;
    ensures \result ==> a.size == b.size; */
static inline bool span_equals(struct span a, struct span b);

/*@ requires is_readable(string) && \valid(bytes + (0 .. capacity - 1)) && \valid(size);
    requires \separated(bytes + (0 .. capacity - 1), string.bytes + (0 .. string.size - 1));
    terminates \true;
    assigns bytes[0 .. capacity - 1], *size;
    ensures *size <= capacity; */
bool text_decode(struct span string, uint8_t *bytes, size_t capacity, size_t *size);

/*@ requires is_readable(value) && is_literal(word);
    terminates \true;
    assigns \nothing; */
bool text_is(struct span value, const char *word);
