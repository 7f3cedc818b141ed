/* The distribution's wslay is a shared library without allocation hooks, out of --wrap's reach. */
#pragma once

#include <stddef.h>

/* Points wslay's own imports of the allocator at the wrapped one, in this process. */
void wslay_use_wrapped_heap(void);

/* Frees the blocks that wslay still holds, and returns their number. */
size_t wslay_reclaim(void);
