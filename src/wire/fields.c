#include "wire/fields.h"

#include "wire/json.h"
#include "wire/text.h"

#include <cJSON.h>
#include <inttypes.h>

enum field_type field_type_of(struct span value)
{
    struct cursor cursor = cursor_over(value);
    switch (cursor_peek(&cursor)) {
    case CURSOR_END:
        return FIELD_OPTIONAL;
    case 'n':
        return FIELD_NULL;
    case 't':
    case 'f':
        return FIELD_BOOLEAN;
    case '"':
        return FIELD_STRING;
    case '[':
        return FIELD_ARRAY;
    case '{':
        return FIELD_OBJECT;
    default:
        return FIELD_NUMBER;
    }
}

static void note_fault(struct fields_verdict *verdict, enum fields_fault fault, struct span name)
{
    if (fault > verdict->fault)
        *verdict = (struct fields_verdict){.fault = fault, .name = name};
}

/* The index of the row that the key names, or count. */
static size_t find_field(struct span key, const struct field *fields, size_t count)
{
    uint8_t name[32];
    size_t size;
    if (!text_decode(key, name, sizeof name, &size))
        return count;
    size_t i = 0;
    while (i < count && !span_equals((struct span){name, size}, span_of_string(fields[i].name)))
        i++;
    return i;
}

MUST_USE static enum fields_fault store_value(const struct field *field, bool repeated,
                                              struct span value, struct span *slot)
{
    enum field_type type = field_type_of(value);
    *slot = !repeated && (field->types & type) ? value : SPAN_EMPTY;
    if (repeated)
        return FIELDS_DUPLICATE;
    if (slot->size > 0 || (type == FIELD_NULL && (field->types & FIELD_OPTIONAL)))
        return FIELDS_OK;
    return FIELDS_WRONG_TYPE;
}

static struct fields_verdict judge_non_object(struct span document)
{
    struct cursor cursor = cursor_over(document);
    bool valid = json_scan_document(&cursor);
    return (struct fields_verdict){valid ? FIELDS_NOT_OBJECT : FIELDS_MALFORMED, SPAN_EMPTY,
                                   cursor.at};
}

struct fields_verdict fields_pick(struct span document, const struct field *fields, size_t count,
                                  struct span *values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = SPAN_EMPTY;
    struct json_walk walk = json_walk_begin(document);
    if (walk.closer != '}')
        return judge_non_object(document);

    struct fields_verdict verdict = {FIELDS_OK, SPAN_EMPTY, 0};
    uint32_t seen = 0;
    struct span key, value;
    while (json_walk_next(&walk, &key, &value)) {
        size_t i = find_field(key, fields, count);
        if (i == count) {
            note_fault(&verdict, FIELDS_UNKNOWN, key);
            continue;
        }
        enum fields_fault fault = store_value(&fields[i], (seen >> i) & 1U, value, &values[i]);
        note_fault(&verdict, fault, span_of_string(fields[i].name));
        seen |= 1U << i;
    }
    if (!walk.valid)
        return (struct fields_verdict){FIELDS_MALFORMED, SPAN_EMPTY, walk.cursor.at};

    for (size_t i = 0; i < count; i++)
        if (values[i].size == 0 && !(fields[i].types & FIELD_OPTIONAL))
            note_fault(&verdict, FIELDS_MISSING, span_of_string(fields[i].name));
    return verdict;
}

bool fields_are_strings(struct span object)
{
    struct json_walk walk = json_walk_begin(object);
    for (struct span key, value; json_walk_next(&walk, &key, &value);)
        if (field_type_of(value) != FIELD_STRING)
            return false;
    return true;
}

struct span fields_get(struct span object, const char *name)
{
    struct field field = {name, FIELD_ANY};
    struct span value;
    return fields_pick(object, &field, 1, &value).fault <= FIELDS_UNKNOWN ? value : SPAN_EMPTY;
}

bool fields_explain(struct fields_verdict verdict, const char *where, struct fault *fault)
{
    static const char *const phrases[] = {
        [FIELDS_UNKNOWN] = " is not a known member",     [FIELDS_MISSING] = " is missing",
        [FIELDS_WRONG_TYPE] = " has the wrong type",     [FIELDS_DUPLICATE] = " appears twice",
        [FIELDS_NOT_OBJECT] = "must be one JSON object",
    };
    if (verdict.fault == FIELDS_MALFORMED)
        return fault_set(fault, RPC_PARSE_ERROR,
                         "%s: not JSON in UTF-8, or nested deeper than %d, at byte %zu", where,
                         JSON_MAX_DEPTH, verdict.offset);
    char name[48] = "";
    for (size_t i = 0; i < verdict.name.size && i < sizeof name - 1; i++) {
        uint8_t byte = verdict.name.bytes[i];
        name[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    return fault_set(fault, RPC_INVALID_PARAMS, "%s: %s%s", where, name, phrases[verdict.fault]);
}

bool fields_require(struct span object, const char *where, const struct field *fields, size_t count,
                    struct span *values, struct fault *fault)
{
    struct fields_verdict verdict =
        fields_pick(object.size > 0 ? object : SPAN("{}"), fields, count, values);
    return verdict.fault == FIELDS_OK || fields_explain(verdict, where, fault);
}

bool fields_read_count(struct span number, const char *name, uint64_t least, uint64_t *count,
                       struct fault *fault)
{
    double value = -1;
    if (field_type_of(number) == FIELD_NUMBER && number.size <= FIELDS_MAX_NUMBER_SIZE) {
        char text[FIELDS_MAX_NUMBER_SIZE + 1] = "";
        cJSON *item = cJSON_Parse(memcpy(text, number.bytes, number.size));
        if (!item)
            return fault_set(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
        value = item->valuedouble < (double)FIELDS_MAX_COUNT ? item->valuedouble
                                                             : (double)FIELDS_MAX_COUNT;
        cJSON_Delete(item);
    }
    if (value < (double)least || (double)(uint64_t)value != value)
        return fault_set(fault, RPC_INVALID_PARAMS, "%s must be a whole number, at least %" PRIu64,
                         name, least);
    *count = (uint64_t)value;
    return true;
}
