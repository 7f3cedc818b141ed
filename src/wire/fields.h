/* Checks a JSON object against a table of members, and picks their values out as spans. */
#pragma once

#include "wire/fault.h"

enum field_type {
    FIELD_OPTIONAL = 1 << 0, /* may be absent; null counts as absent unless it is allowed too */
    FIELD_NULL = 1 << 1,
    FIELD_BOOLEAN = 1 << 2,
    FIELD_NUMBER = 1 << 3,
    FIELD_STRING = 1 << 4,
    FIELD_ARRAY = 1 << 5,
    FIELD_OBJECT = 1 << 6,
    FIELD_ANY = (1 << 7) - 1,
};

struct field {
    const char *name;
    unsigned types;
};

/* From harmless to grave. Of several faults the gravest is reported. */
enum fields_fault {
    FIELDS_OK,
    FIELDS_UNKNOWN,
    FIELDS_MISSING,
    FIELDS_WRONG_TYPE,
    FIELDS_DUPLICATE,
    FIELDS_NOT_OBJECT,
    FIELDS_MALFORMED,
};

struct fields_verdict {
    enum fields_fault fault;
    struct span name; /* of the member at fault; an unknown one is still in its JSON form */
    size_t offset;    /* of the fault in a malformed document */
};

/* The type of a value that has passed the scanner. An empty span is FIELD_OPTIONAL. */
enum field_type field_type_of(struct span value);

/*
 * Validates the whole document. values[i] becomes the value of fields[i], or empty if that is
 * absent, repeated or of a wrong type. A table has at most 32 rows.
 */
MUST_USE struct fields_verdict fields_pick(struct span document, const struct field *fields,
                                           size_t count, struct span *values);

/* fields_pick, if any fault is to be an error. An absent object is taken for {}. */
MUST_USE bool fields_require(struct span object, const char *where, const struct field *fields,
                             size_t count, struct span *values, struct fault *fault);

/* Says what is wrong, as in "params: code is missing", in printable ASCII. Returns false. */
bool fields_explain(struct fields_verdict verdict, const char *where, struct fault *fault);

/* The value of one member. It is empty if the member is absent or repeated. */
struct span fields_get(struct span object, const char *name);

/* Is every value in this validated object, which may be absent, a string? */
bool fields_are_strings(struct span object);

/* Below this, a double holds every whole number exactly. */
#define FIELDS_MAX_COUNT UINT64_C(999999999999999)
#define FIELDS_MAX_NUMBER_SIZE 32

/*
 * Reads a whole number such as 5, 5.0 or 5e3, and saturates at FIELDS_MAX_COUNT. This is all that
 * cJSON is used for: it is lax about grammar, and loses digits and zero bytes, so it sees no
 * payload.
 */
MUST_USE bool fields_read_count(struct span number, const char *name, uint64_t least,
                                uint64_t *count, struct fault *fault);
