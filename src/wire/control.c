#include "wire/control.h"

#include "wire/fields.h"

#include <cJSON.h>

enum control_result control_read_count(struct span number, uint64_t *count)
{
    if (field_type_of(number) != FIELD_NUMBER || number.size > CONTROL_MAX_NUMBER_SIZE)
        return CONTROL_NOT_A_COUNT;
    char text[CONTROL_MAX_NUMBER_SIZE + 1] = "";
    memcpy(text, number.bytes, number.size);
    cJSON *item = cJSON_Parse(text);
    if (!item)
        return CONTROL_NO_MEMORY;
    double value = cJSON_GetNumberValue(item);
    cJSON_Delete(item);

    if (!(value >= 0))
        return CONTROL_NOT_A_COUNT;
    *count = value < (double)CONTROL_MAX_COUNT ? (uint64_t)value : CONTROL_MAX_COUNT;
    return *count == CONTROL_MAX_COUNT || (double)*count == value ? CONTROL_OK
                                                                  : CONTROL_NOT_A_COUNT;
}

static bool add_member(cJSON *object, const struct control_member *member)
{
    if (member->text)
        return cJSON_AddStringToObject(object, member->name, member->text) != NULL;
    return cJSON_AddNumberToObject(object, member->name, (double)member->number) != NULL;
}

void control_put_members(struct buffer *buffer, const struct control_member *members, size_t count)
{
    cJSON *object = cJSON_CreateObject();
    bool built = object != NULL;
    for (size_t i = 0; built && i < count; i++)
        built = add_member(object, &members[i]);
    char *text = built ? cJSON_PrintUnformatted(object) : NULL;
    if (text)
        buffer_put(buffer, (struct span){(const uint8_t *)text + 1, strlen(text) - 2});
    else
        buffer->failed = true;
    cJSON_free(text);
    cJSON_Delete(object);
}

void control_put_object(struct buffer *buffer, const struct control_member *members, size_t count)
{
    buffer_put(buffer, SPAN("{"));
    control_put_members(buffer, members, count);
    buffer_put(buffer, SPAN("}"));
}
