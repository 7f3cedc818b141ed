/* The executor's side of the state machine: the table of what it may send, and when. */
#include "run/run.h"

#include "wire/text.h"

static bool add_output(struct connection *connection, enum run_stream stream, struct span string)
{
    struct run *run = connection->run;
    struct cap *cap = &run->output[stream];
    size_t known = cap->head_size;
    struct text_reader reader = text_reader_begin(string);
    for (struct span piece; text_reader_next(&reader, &piece);)
        cap_add(cap, piece);

    struct span fresh = {cap->storage + known, cap->head_size - known};
    if (report_output(connection, stream, fresh))
        return true;
    run_abort(connection, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
    return false;
}

/* A handler says false, having changed nothing, if the message has the wrong shape. */
static bool handle_output(struct connection *connection, const struct rpc_message *message)
{
    static const struct field fields[] = {{"stream", FIELD_STRING}, {"text", FIELD_STRING}};
    struct span values[COUNT_OF(fields)];
    if (fields_pick(message->body, fields, COUNT_OF(fields), values).fault != FIELDS_OK)
        return false;
    for (enum run_stream stream = 0; stream < RUN_STREAMS; stream++) {
        if (text_is(values[0], run_stream_names[stream])) {
            (void)add_output(connection, stream, values[1]);
            return true;
        }
    }
    return false;
}

static bool handle_call(struct connection *connection, const struct rpc_message *message)
{
    static const struct field fields[] = {{"tool", FIELD_STRING}, {"args", FIELD_OBJECT}};
    struct span values[COUNT_OF(fields)];
    if (fields_pick(message->body, fields, COUNT_OF(fields), values).fault != FIELDS_OK)
        return false;
    calls_open(connection, message->id, values[0], values[1]);
    return true;
}

static bool read_error(struct span error, struct result *result)
{
    static const struct field fields[] = {
        {"type", FIELD_STRING}, {"message", FIELD_STRING}, {"traceback", FIELD_STRING}};
    struct span values[COUNT_OF(fields)];
    if (error.size == 0 || result->completed)
        return error.size == 0 && result->completed;
    if (fields_pick(error, fields, COUNT_OF(fields), values).fault != FIELDS_OK)
        return false;
    result->error_type = values[0];
    result->error_message = values[1];
    result->error_traceback = values[2];
    return true;
}

static bool handle_result(struct connection *connection, const struct rpc_message *message)
{
    enum {
        STATUS,
        STDOUT,
        STDERR,
        VALUE,
        FILES,
        ERROR,
        FIELDS
    };
    static const struct field fields[FIELDS] = {
        [STATUS] = {"status", FIELD_STRING},
        [STDOUT] = {"stdout", FIELD_OPTIONAL | FIELD_STRING},
        [STDERR] = {"stderr", FIELD_OPTIONAL | FIELD_STRING},
        [VALUE] = {"value", FIELD_ANY},
        [FILES] = {"files", FIELD_OPTIONAL | FIELD_OBJECT},
        [ERROR] = {"error", FIELD_OPTIONAL | FIELD_OBJECT},
    };
    struct span values[FIELDS];
    if (!span_equals(message->id, RUN_EXECUTE_ID) ||
        fields_pick(message->body, fields, FIELDS, values).fault != FIELDS_OK)
        return false;
    struct result result = {
        .completed = text_is(values[STATUS], "completed"),
        .value = values[VALUE],
        .files = values[FILES],
    };
    if ((!result.completed && !text_is(values[STATUS], "error")) ||
        !read_error(values[ERROR], &result) || !fields_are_strings(result.files))
        return false;
    if (add_output(connection, RUN_STDOUT, values[STDOUT]) &&
        add_output(connection, RUN_STDERR, values[STDERR]))
        run_complete(connection, &result);
    return true;
}

static bool ignore(struct connection *connection, const struct rpc_message *message)
{
    (void)connection, (void)message;
    return true;
}

static const struct {
    enum run_phase phase;
    enum rpc_kind kind;
    const char *method;
    bool (*handle)(struct connection *connection, const struct rpc_message *message);
} permitted[] = {
    {RUN_RUNNING, RPC_NOTIFICATION, "output", handle_output},
    {RUN_RUNNING, RPC_REQUEST, "call_tool", handle_call},
    {RUN_RUNNING, RPC_RESULT, NULL, handle_result},
    /* Once the verdict is in, no tool is called and no result counts. */
    {RUN_ENDING, RPC_NOTIFICATION, "output", handle_output},
    {RUN_ENDING, RPC_REQUEST, "call_tool", ignore},
    {RUN_ENDING, RPC_RESULT, NULL, ignore},
};

/* Returns what the executor did wrong, in our own words, or NULL. */
static const char *dispatch(struct connection *connection, struct span bytes)
{
    struct rpc_message message;
    struct rpc_fault fault;
    if (!rpc_decode(bytes, &message, &fault))
        return "a frame is not a JSON-RPC message";
    for (size_t i = 0; i < COUNT_OF(permitted); i++)
        if (permitted[i].phase == connection->run->phase && permitted[i].kind == message.kind &&
            (!permitted[i].method || text_is(message.method, permitted[i].method)))
            return permitted[i].handle(connection, &message) ? NULL : "a message is malformed";
    return "it sent a message that it may not send";
}

void connection_on_bytes(struct connection *connection, struct span bytes)
{
    struct cursor input = cursor_over(bytes);
    while (connection->run) {
        struct inbox *inbox = &connection->run->from_executor;
        struct span message;
        const char *violation = NULL;
        switch (inbox_next(inbox, &input, &message)) {
        case INBOX_MORE:
            return;
        case INBOX_MESSAGE:
            violation = dispatch(connection, message);
            break;
        case INBOX_OVERSIZED:
            violation = "a frame is larger than max_message_bytes allows";
            break;
        case INBOX_BROKEN:
            violation = inbox->parser.fault;
            break;
        case INBOX_NO_MEMORY:
            run_abort(connection, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
            break;
        }
        if (violation)
            run_abort(connection, RPC_PROTOCOL_BROKEN, "the executor broke the protocol: %s",
                      violation);
    }
}
