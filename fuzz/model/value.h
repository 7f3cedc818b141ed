/*
 * The reference JSON parser: recursive, tree-building and slow, where the product's scanner is none
 * of these. It calls nothing in src/ but span.h. Trees are in scratch memory and borrow their text.
 */
#pragma once

#include "support/fuzz.h"

enum value_type {
    VALUE_NULL,
    VALUE_BOOLEAN,
    VALUE_NUMBER,
    VALUE_STRING,
    VALUE_ARRAY,
    VALUE_OBJECT,
};

struct value {
    enum value_type type;
    struct span raw;            /* as it is spelled */
    struct span text;           /* of a string; a lone surrogate is U+FFFD */
    struct span raw_name, name; /* of an object's member */
    const struct value *first, *next;
    size_t count;
};

/* NULL unless the document is RFC 8259 in UTF-8, nested at most 256 deep. */
const struct value *value_parse(struct span document);

/* An object of the members that are complete before a document's first fault. */
const struct value *value_parse_leading_members(struct span document);

/* These accept NULL, which stands for an absent value. */
const struct value *value_member(const struct value *object, const char *name);
const struct value *value_member_unless_null(const struct value *object, const char *name);
const struct value *value_single_member(const struct value *object, const char *name);
bool value_has_type(const struct value *value, enum value_type type);
bool value_is(const struct value *value, const char *text);
struct span value_raw(const struct value *value);

/* These require the type. */
double value_number(const struct value *value);
uint64_t value_count(const struct value *object, const char *name); /* a whole number */
struct span value_text(const struct value *value);

/* The size of the well-formed character that the text begins with, or 0. */
size_t character_size(struct span text);
bool is_utf8(struct span text);

/* Is this UTF-8 with nothing that moves the cursor or reorders text, but for the allowed bytes? */
bool is_safe_to_show(struct span text, const char *allowed);
