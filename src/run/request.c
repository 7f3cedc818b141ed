#include "run/request.h"

#include "wire/json.h"
#include "wire/text.h"

bool tool_name_decode(struct tool_name *name, struct span string)
{
    return text_decode(string, name->bytes, sizeof name->bytes, &name->size) && name->size > 0;
}

static bool add_tool(struct request *request, struct span entry, struct rpc_fault *fault)
{
    static const struct field fields[] = {
        {"name", FIELD_STRING},
        {"async", FIELD_OPTIONAL | FIELD_BOOLEAN},
    };
    struct span values[COUNT_OF(fields)] = {entry};
    if (field_type_of(entry) != FIELD_STRING &&
        !rpc_pick(entry, "a tool that is not a name", fields, COUNT_OF(fields), values, fault))
        return false;

    struct tool_name name;
    if (!tool_name_decode(&name, values[0]))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "tools: a name must have 1 to %d bytes",
                        REQUEST_MAX_TOOL_NAME);
    uint8_t size_less_one = (uint8_t)(name.size - 1);
    buffer_put(&request->tools, (struct span){&size_less_one, 1});
    buffer_put(&request->tools, tool_name_span(&name));
    return !request->tools.failed || rpc_fail(fault, RPC_INTERNAL_ERROR, RPC_NO_MEMORY);
}

static bool read_tools(struct request *request, struct span tools, struct rpc_fault *fault)
{
    struct json_walk walk = json_walk_begin(tools);
    struct span no_key, entry;
    for (size_t count = 0; json_walk_next(&walk, &no_key, &entry); count++) {
        if (count == REQUEST_MAX_TOOLS)
            return rpc_fail(fault, RPC_INVALID_PARAMS, "tools: more than %d", REQUEST_MAX_TOOLS);
        if (!add_tool(request, entry, fault))
            return false;
    }
    return true;
}

bool request_read(struct request *request, const struct limits *ceiling, struct span params,
                  struct span *code, struct rpc_fault *fault)
{
    enum {
        CODE,
        INPUTS,
        TOOLS,
        FILES,
        LIMITS,
        STREAM,
        FIELDS
    };
    static const struct field fields[FIELDS] = {
        [CODE] = {"code", FIELD_STRING},
        [INPUTS] = {"inputs", FIELD_OPTIONAL | FIELD_OBJECT},
        [TOOLS] = {"tools", FIELD_OPTIONAL | FIELD_ARRAY},
        [FILES] = {"files", FIELD_OPTIONAL | FIELD_OBJECT},
        [LIMITS] = {"limits", FIELD_OPTIONAL | FIELD_OBJECT},
        [STREAM] = {"stream", FIELD_OPTIONAL | FIELD_BOOLEAN},
    };
    struct span values[FIELDS];
    *request = (struct request){.limits = *ceiling};
    if (!rpc_pick(params, "params", fields, FIELDS, values, fault))
        return false;
    if (!fields_are_strings(values[FILES]))
        return rpc_fail(fault, RPC_INVALID_PARAMS, "files: each value must be a base64 string");

    *code = values[CODE];
    request->stream = span_equals(values[STREAM], SPAN("true"));
    request->lists_tools = values[TOOLS].size > 0;
    return limits_lower(&request->limits, values[LIMITS], fault) &&
           read_tools(request, values[TOOLS], fault);
}

bool request_allows_tool(const struct request *request, const struct tool_name *name)
{
    struct cursor cursor = cursor_over(buffer_span(&request->tools));
    for (int size_less_one; (size_less_one = cursor_next(&cursor)) != CURSOR_END;)
        if (span_equals(cursor_take(&cursor, (uint64_t)size_less_one + 1), tool_name_span(name)))
            return true;
    return !request->lists_tools;
}
