#include "model/request.h"

bool shape_fits(const struct value *object, const struct shape *shapes, size_t count)
{
    size_t known = 0;
    for (size_t i = 0; i < count; i++) {
        const struct value *member = value_member_unless_null(object, shapes[i].name);
        if (member ? member->type != shapes[i].type : shapes[i].is_required)
            return false;
        known += value_member(object, shapes[i].name) != NULL;
    }
    return value_has_type(object, VALUE_OBJECT) && object->count == known;
}

bool shape_is_files(const struct value *object)
{
    for (const struct value *file = object ? object->first : NULL; file; file = file->next)
        if (file->type != VALUE_STRING)
            return false;
    return true;
}

static struct span name_of(const struct value *tool)
{
    return value_text(tool->type == VALUE_OBJECT ? value_member(tool, "name") : tool);
}

static bool are_tools(const struct value *tools)
{
    static const struct shape shapes[] = {{"name", VALUE_STRING, true},
                                          {"async", VALUE_BOOLEAN, false}};
    for (const struct value *tool = tools->first; tool; tool = tool->next)
        if ((tool->type != VALUE_STRING && !shape_fits(tool, shapes, COUNT_OF(shapes))) ||
            name_of(tool).size == 0 || name_of(tool).size > 256)
            return false;
    return tools->count <= 4096;
}

static bool lower_limit(const struct value *asked, uint64_t least, uint64_t *limit)
{
    double number = value_number(asked);
    if (asked->raw.size > 32 || number < (double)least ||
        (number < 999999999999999.0 && number != (double)(uint64_t)number))
        return false;
    if (number < (double)*limit)
        *limit = (uint64_t)number;
    return true;
}

static bool lower_limits(const struct value *object, struct limits *limits)
{
    struct shape shapes[LIMIT_COUNT];
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        shapes[i] = (struct shape){limit_rules[i].name, VALUE_NUMBER, false};
    if (object && !shape_fits(object, shapes, LIMIT_COUNT))
        return false;
    for (size_t i = 0; i < LIMIT_COUNT; i++) {
        const struct value *asked = value_member_unless_null(object, shapes[i].name);
        if (asked && !lower_limit(asked, limit_rules[i].least, &limits->of[i]))
            return false;
    }
    if (limits->of[LIMIT_OUTPUT_BYTES] > limits_output_ceiling(limits))
        limits->of[LIMIT_OUTPUT_BYTES] = limits_output_ceiling(limits);
    return true;
}

bool request_predict(const struct value *params, const struct limits *ceiling,
                     struct limits *limits)
{
    static const struct shape shapes[] = {
        {"code", VALUE_STRING, true},    {"inputs", VALUE_OBJECT, false},
        {"tools", VALUE_ARRAY, false},   {"files", VALUE_OBJECT, false},
        {"limits", VALUE_OBJECT, false}, {"stream", VALUE_BOOLEAN, false},
    };
    const struct value *tools = value_member_unless_null(params, "tools");
    *limits = *ceiling;
    return shape_fits(params, shapes, COUNT_OF(shapes)) && (!tools || are_tools(tools)) &&
           shape_is_files(value_member(params, "files")) &&
           lower_limits(value_member_unless_null(params, "limits"), limits);
}

bool request_asks_stream(const struct value *params)
{
    return span_equals(value_raw(value_member(params, "stream")), SPAN("true"));
}

bool request_lists_tool(const struct value *params, struct span name)
{
    const struct value *tools = value_member_unless_null(params, "tools");
    for (const struct value *tool = tools ? tools->first : NULL; tool; tool = tool->next)
        if (span_equals(name_of(tool), name))
            return true;
    return !tools && name.size >= 1 && name.size <= 256;
}

bool request_has_id(const struct value *id, const struct value *other)
{
    if (id->type == VALUE_STRING && value_has_type(other, VALUE_STRING))
        return span_equals(id->text, other->text);
    return span_equals(id->raw, value_raw(other));
}
