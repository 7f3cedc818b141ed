/* The JSON-RPC decoder and the picking of members, for any message and any table. */
#include "text.h"

#include "json.h"
#include "wire/rpc.h"

#define ARE_READABLE(spans, count) (\forall integer k; 0 <= k < (count) ==> is_readable((spans)[k]))
#define IS_TABLE(fields, count)                             \
    (count <= 32 && \valid_read(fields + (0 .. count - 1)) && \
     \forall integer k; 0 <= k < count ==> is_literal(fields[k].name))
#define HAS_ROOM(values, fields, count)        \
    (\valid(values + (0 .. count - 1)) && \
     \separated(values + (0 .. count - 1), fields + (0 .. count - 1)))

#define IS_VERDICT(verdict) ((verdict).fault <= FIELDS_MALFORMED && is_readable((verdict).name))

/*@ requires is_readable(bytes) && \valid(message) && \valid(fault);
    assigns *message, *fault;
    ensures is_readable(message->id) && is_readable(message->answered);
    ensures is_readable(message->method) && is_readable(message->body);
    ensures the_id_fits: message->id.size <= RPC_MAX_ID_SIZE + 2; */
bool rpc_decode(struct span bytes, struct rpc_message *message, struct fault *fault);

/*@ requires is_readable(decoded_id);
    assigns \nothing;
    ensures \result.size <= RPC_MAX_ID_SIZE + 2; */
struct rpc_id rpc_id_copy(struct span decoded_id);

/*@ requires \valid_read(id) && id->size <= RPC_MAX_ID_SIZE + 2 && is_readable(value);
    assigns \nothing; */
bool rpc_id_equals(const struct rpc_id *id, struct span value);

/*@ requires is_readable(document) && IS_TABLE(fields, count) && HAS_ROOM(values, fields, count);
    assigns values[0 .. count - 1];
    ensures ARE_READABLE(values, count);
    ensures IS_VERDICT(\result); */
struct fields_verdict fields_pick(struct span document, const struct field *fields, size_t count,
                                  struct span *values);
#define LOOP_fields_pick_1                                              \
    loop invariant i <= count; loop invariant ARE_READABLE(values, i);  \
    loop invariant IS_TABLE(fields, count);                             \
    loop assigns i, values[0 .. count - 1]; loop variant count - i;
#define LOOP_fields_pick_2                                                             \
    loop invariant walk.cursor.at <= walk.cursor.size && IS_VERDICT(verdict);          \
    loop invariant ARE_READABLE(values, count); loop invariant IS_TABLE(fields, count); \
    loop assigns walk.cursor.at, walk.started, walk.over, walk.valid, key, value, verdict, seen, \
        values[0 .. count - 1];                                                        \
    loop variant LEFT(&walk.cursor);
#define LOOP_fields_pick_3 \
    loop invariant IS_VERDICT(verdict); loop assigns i, verdict; loop variant count - i;

/*@ requires is_readable(object) && IS_TABLE(fields, count) && HAS_ROOM(values, fields, count);
    requires \valid(fault);
    assigns values[0 .. count - 1], *fault;
    ensures ARE_READABLE(values, count); */
bool fields_require(struct span object, const char *where, const struct field *fields, size_t count,
                    struct span *values, struct fault *fault);

/*@ requires IS_VERDICT(verdict) && verdict.fault != FIELDS_OK && \valid(fault);
    assigns *fault; */
bool fields_explain(struct fields_verdict verdict, const char *where, struct fault *fault);
#define LOOP_fields_explain_1 \
    loop invariant the_name_ends: name[47] == 0; loop assigns i, name[0 .. 46]; loop variant 47 - i;

//@ requires is_readable(object); assigns \nothing;
bool fields_are_strings(struct span object);
#define LOOP_fields_are_strings_1                                                  \
    loop invariant walk.cursor.at <= walk.cursor.size;                             \
    loop assigns walk.cursor.at, walk.started, walk.over, walk.valid, key, value; \
    loop variant LEFT(&walk.cursor);

//@ requires is_readable(value); assigns \nothing;
enum field_type field_type_of(struct span value);

/* The rest only serves the proof of the above. */

/*@ requires \valid(verdict) && IS_VERDICT(*verdict) && fault <= FIELDS_MALFORMED && is_readable(name);
    assigns *verdict;
    ensures IS_VERDICT(*verdict); */
static void note_fault(struct fields_verdict *verdict, enum fields_fault fault, struct span name);

//@ requires is_readable(key) && IS_TABLE(fields, count); assigns \nothing; ensures \result <= count;
static size_t find_field(struct span key, const struct field *fields, size_t count);
#define LOOP_find_field_1 loop invariant i <= count; loop assigns i; loop variant count - i;

/*@ requires \valid_read(field) && is_readable(value) && \valid(slot);
    assigns *slot;
    ensures is_readable(*slot) && \result <= FIELDS_MALFORMED; */
static enum fields_fault store_value(const struct field *field, bool repeated, struct span value,
                                     struct span *slot);

//@ requires is_readable(document); assigns \nothing; ensures IS_VERDICT(\result);
static struct fields_verdict judge_non_object(struct span document);

//@ requires is_readable(id); assigns \nothing; ensures \result ==> id.size <= RPC_MAX_ID_SIZE + 2;
static bool id_fits(struct span id);

/*@ requires \valid_read(id);
    assigns \nothing;
    ensures \result.bytes == &id->bytes[0] && \result.size == id->size; */
static inline struct span rpc_id_span(const struct rpc_id *id);

/*@ requires \valid_read(values + (0 .. 5)) && ARE_READABLE(values, 6);
    assigns \nothing;
    ensures \result == \null ==> values[1].size <= RPC_MAX_ID_SIZE + 2; */
static const char *find_envelope_fault(const struct span values[6]);

/*@ requires \valid_read(values + (0 .. 5)) && ARE_READABLE(values, 6) && \valid(message);
    assigns message->kind, message->id, message->method, message->body;
    ensures message->id == \old(values[1]);
    ensures is_readable(message->method) && is_readable(message->body); */
static void classify(const struct span values[6], struct rpc_message *message);

#include "wire/fields.c"
#include "wire/rpc.c"
