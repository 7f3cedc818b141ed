#include "wire/rpc.h"

#include "wire/control.h"
#include "wire/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool rpc_fail(struct rpc_fault *fault, enum rpc_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fault->message, sizeof fault->message, format, arguments);
    va_end(arguments);
    fault->code = code;
    return false;
}

enum {
    VERSION,
    ID,
    METHOD,
    PARAMS,
    RESULT,
    ERROR,
    ENVELOPE_FIELDS
};
static const struct field envelope[ENVELOPE_FIELDS] = {
    [VERSION] = {"jsonrpc", FIELD_OPTIONAL | FIELD_STRING},
    [ID] = {"id", FIELD_OPTIONAL | FIELD_NULL | FIELD_NUMBER | FIELD_STRING},
    [METHOD] = {"method", FIELD_OPTIONAL | FIELD_STRING},
    [PARAMS] = {"params", FIELD_OPTIONAL | FIELD_OBJECT | FIELD_ARRAY},
    [RESULT] = {"result", FIELD_ANY},
    [ERROR] = {"error", FIELD_OPTIONAL | FIELD_OBJECT},
};

static bool id_fits(struct span id)
{
    return id.size <= RPC_MAX_ID_SIZE + (field_type_of(id) == FIELD_STRING ? 2U : 0U);
}

static const char *find_envelope_fault(const struct span values[ENVELOPE_FIELDS])
{
    int roles = (values[METHOD].size > 0) + (values[RESULT].size > 0) + (values[ERROR].size > 0);
    if (values[VERSION].size > 0 && !text_is(values[VERSION], "2.0"))
        return "jsonrpc must be \"2.0\"";
    if (!id_fits(values[ID]))
        return "id is longer than 128 bytes";
    if (roles != 1)
        return "needs exactly one of method, result and error";
    if (values[METHOD].size > 0 && field_type_of(values[ID]) == FIELD_NULL)
        return "a request's id must be a string or a number";
    if (values[METHOD].size == 0 && values[ID].size == 0)
        return "a response needs an id";
    return NULL;
}

static void classify(const struct span values[ENVELOPE_FIELDS], struct rpc_message *message)
{
    message->id = values[ID];
    message->method = values[METHOD];
    if (values[METHOD].size > 0) {
        message->kind = values[ID].size > 0 ? RPC_REQUEST : RPC_NOTIFICATION;
        message->body = values[PARAMS];
    } else {
        message->kind = values[RESULT].size > 0 ? RPC_RESULT : RPC_ERROR;
        message->body = values[message->kind == RPC_RESULT ? RESULT : ERROR];
    }
}

bool rpc_decode(struct span bytes, struct rpc_message *message, struct rpc_fault *fault)
{
    struct span values[ENVELOPE_FIELDS];
    struct fields_verdict verdict = fields_pick(bytes, envelope, ENVELOPE_FIELDS, values);
    bool malformed = verdict.fault == FIELDS_MALFORMED;

    /* A response's id is one of ours. Echoed, it could pass for a run's terminal response. */
    *message = (struct rpc_message){RPC_ERROR, RPC_NULL_ID, SPAN_EMPTY, SPAN_EMPTY, SPAN_EMPTY};
    if (values[METHOD].size == 0)
        message->answered = values[ID];
    else if (!malformed && values[ID].size > 0 && id_fits(values[ID]))
        message->id = values[ID];

    if (verdict.fault > FIELDS_UNKNOWN) {
        fault->code = malformed ? RPC_PARSE_ERROR : RPC_INVALID_REQUEST;
        fields_explain(verdict, "message", fault->message, sizeof fault->message);
        return false;
    }
    const char *reason = find_envelope_fault(values);
    if (reason)
        return rpc_fail(fault, RPC_INVALID_REQUEST, "message: %s", reason);
    classify(values, message);
    return true;
}

bool rpc_pick(struct span object, const char *where, const struct field *fields, size_t count,
              struct span *values, struct rpc_fault *fault)
{
    struct fields_verdict verdict =
        fields_pick(object.size > 0 ? object : SPAN("{}"), fields, count, values);
    if (verdict.fault == FIELDS_OK)
        return true;
    fault->code = RPC_INVALID_PARAMS;
    fields_explain(verdict, where, fault->message, sizeof fault->message);
    return false;
}

struct rpc_id rpc_id_copy(struct span decoded_id)
{
    struct rpc_id id = {.size = id_fits(decoded_id) ? decoded_id.size : 0};
    memcpy(id.bytes, decoded_id.bytes, id.size);
    return id;
}

struct rpc_id rpc_id_from_count(uint64_t count)
{
    struct rpc_id id = {0};
    id.size = (size_t)snprintf((char *)id.bytes, sizeof id.bytes, "%" PRIu64, count);
    return id;
}

bool rpc_id_equals(const struct rpc_id *id, struct span value)
{
    if (field_type_of(rpc_id_span(id)) != FIELD_STRING || field_type_of(value) != FIELD_STRING)
        return span_equals(rpc_id_span(id), value);
    struct rpc_id ours, theirs;
    return text_decode(rpc_id_span(id), ours.bytes, sizeof ours.bytes, &ours.size) &&
           text_decode(value, theirs.bytes, sizeof theirs.bytes, &theirs.size) &&
           span_equals(rpc_id_span(&ours), rpc_id_span(&theirs));
}

bool rpc_send_request(struct outbox *outbox, struct span id, const char *method, struct span params)
{
    struct span parts[] = {
        SPAN("{\"jsonrpc\":\"2.0\""),
        id.size > 0 ? SPAN(",\"id\":") : SPAN_EMPTY,
        id,
        SPAN(",\"method\":\""),
        span_of_string(method),
        SPAN("\",\"params\":"),
        params,
        SPAN("}"),
    };
    return outbox_send(outbox, parts, COUNT_OF(parts));
}

bool rpc_send_response(struct outbox *outbox, struct span id, enum rpc_kind kind, struct span body)
{
    struct span member = kind == RPC_RESULT ? SPAN(",\"result\":") : SPAN(",\"error\":");
    struct span parts[] = {SPAN("{\"jsonrpc\":\"2.0\",\"id\":"), id, member, body, SPAN("}")};
    return outbox_send(outbox, parts, COUNT_OF(parts));
}

bool rpc_send_error(struct outbox *outbox, struct span id, const struct rpc_fault *fault,
                    struct span data)
{
    struct control_member members[] = {{"code", NULL, fault->code}, {"message", fault->message, 0}};
    struct buffer body = {0};
    buffer_put(&body, SPAN("{"));
    control_put_members(&body, members, COUNT_OF(members));
    if (data.size > 0) {
        buffer_put(&body, SPAN(",\"data\":{"));
        buffer_put(&body, data);
        buffer_put(&body, SPAN("}"));
    }
    buffer_put(&body, SPAN("}"));
    bool sent = !body.failed && rpc_send_response(outbox, id, RPC_ERROR, buffer_span(&body));
    buffer_free(&body);
    return sent;
}

bool rpc_send_no_memory(struct outbox *outbox, struct span id)
{
    static const char body[] = "{\"code\":-32603,\"message\":\"" RPC_NO_MEMORY "\"}";
    _Static_assert(sizeof body + RPC_ENVELOPE_ROOM + 64 <= OUTBOX_RESERVE, "and a frame header");
    return rpc_send_response(outbox, id, RPC_ERROR, SPAN(body));
}
