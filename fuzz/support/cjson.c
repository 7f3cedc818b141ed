#include "support/cjson.h"

#include "model/value.h"
#include "wire/control.h"

#include <cJSON.h>
#include <stdlib.h>

/*
 * MSan doesn't see what the distribution's cJSON writes, to the heap or to its own stack. So its
 * results are declared initialised, and the C library's checks rest while it runs.
 */
#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT */
#endif
#if __has_feature(memory_sanitizer)
#include <sanitizer/msan_interface.h>
#define TRUST(bytes, size) __msan_unpoison(bytes, size)
#define ENTER_CJSON() __msan_scoped_disable_interceptor_checks()
#define LEAVE_CJSON() __msan_scoped_enable_interceptor_checks()
#else
#define TRUST(bytes, size) ((void)0)
#define ENTER_CJSON() ((void)0)
#define LEAVE_CJSON() ((void)0)
#endif

static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (block)
        TRUST(block, size);
    return block;
}

void cjson_use_wrapped_heap(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
}

static void require_same_scalar(const cJSON *item, const struct value *value)
{
    if (cJSON_IsString(item))
        REQUIRE(value_is(value, item->valuestring));
    else
        REQUIRE(cJSON_IsNumber(item) && value_number(value) == item->valuedouble);
}

static void require_same_object(const cJSON *object, const struct value *value)
{
    REQUIRE(value_has_type(value, VALUE_OBJECT));
    const struct value *member = value->first;
    for (const cJSON *item = object->child; item; item = item->next, member = member->next) {
        REQUIRE(member && span_equals(member->name, span_of_string(item->string)));
        require_same_scalar(item, member);
    }
    REQUIRE(!member);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
cJSON *__real_cJSON_Parse(const char *text);
char *__real_cJSON_PrintUnformatted(const cJSON *object);

cJSON *__wrap_cJSON_Parse(const char *text)
{
    size_t mark = scratch_mark();
    const struct value *value = value_parse(span_of_string(text));
    REQUIRE(value_has_type(value, VALUE_NUMBER) && strlen(text) <= CONTROL_MAX_NUMBER_SIZE);
    ENTER_CJSON();
    cJSON *item = __real_cJSON_Parse(text);
    LEAVE_CJSON();
    if (item)
        require_same_scalar(item, value);
    scratch_rewind(mark);
    return item;
}

char *__wrap_cJSON_PrintUnformatted(const cJSON *object)
{
    ENTER_CJSON();
    char *text = __real_cJSON_PrintUnformatted(object);
    if (text)
        TRUST(text, strlen(text) + 1);
    LEAVE_CJSON();
    size_t mark = scratch_mark();
    if (text)
        require_same_object(object, value_parse(span_of_string(text)));
    scratch_rewind(mark);
    return text;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
