#include "support/cjson.h"

#include "model/value.h"
#include "wire/fields.h"

#include <cJSON.h>
#include <stdlib.h>

#ifdef FUZZ_WITH_CJSON_SOURCE
#define MSAN_SEES_ALL
#endif
#include "support/msan.h"

/*
 * MSan doesn't see what the distribution's cJSON writes, to the heap or to its own stack. So its
 * results are declared initialised, and the C library's checks rest while it runs.
 */
static void *allocate(size_t size)
{
    void *block = malloc(size);
    if (block)
        MSAN_TRUST(block, size);
    return block;
}

void cjson_use_wrapped_heap(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate, free});
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
cJSON *__real_cJSON_Parse(const char *text);

cJSON *__wrap_cJSON_Parse(const char *text)
{
    size_t mark = scratch_mark();
    const struct value *value = value_parse(span_of_string(text));
    REQUIRE(value_has_type(value, VALUE_NUMBER) && strlen(text) <= FIELDS_MAX_NUMBER_SIZE);
    MSAN_PAUSE();
    cJSON *item = __real_cJSON_Parse(text);
    MSAN_RESUME();
    REQUIRE(!item || (cJSON_IsNumber(item) && value_number(value) == item->valuedouble));
    scratch_rewind(mark);
    return item;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
