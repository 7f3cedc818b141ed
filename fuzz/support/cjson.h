/*
 * Stands between the product and cJSON, in every harness. All that cJSON is given to read must
 * mean the same to it and to the reference parser.
 */
#pragma once

/* Makes cJSON's allocations count, and fail, like the product's own. */
void cjson_use_wrapped_heap(void);
