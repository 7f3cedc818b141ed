#include "support/heap.h"

#include "support/cjson.h"
#include "support/fuzz.h"

#include <malloc.h>

static struct heap {
    bool watching; /* the fuzzing engine allocates too, between inputs */
    uint32_t spared, doomed;
    size_t failures, held, peak;
} heap;

void heap_begin(void)
{
    heap = (struct heap){.watching = true};
    cjson_use_wrapped_heap();
}

void heap_end(void)
{
    heap.watching = false;
    REQUIRE(heap.held == 0);
}

void heap_fail(uint32_t spared, uint32_t count)
{
    heap.spared = spared;
    heap.doomed = count;
}

size_t heap_failures(void)
{
    return heap.failures;
}

size_t heap_held(void)
{
    return heap.held;
}

size_t heap_peak(void)
{
    size_t peak = heap.peak;
    heap.peak = heap.held;
    return peak;
}

static bool must_fail(void)
{
    if (!heap.watching || heap.doomed == 0)
        return false;
    if (heap.spared > 0) {
        heap.spared--;
        return false;
    }
    heap.doomed--;
    heap.failures++;
    return true;
}

static size_t size_of(void *block)
{
    return heap.watching && block ? malloc_usable_size(block) : 0;
}

static void *note_block(void *block)
{
    heap.held += size_of(block);
    if (heap.held > heap.peak)
        heap.peak = heap.held;
    return block;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void *__wrap_malloc(size_t size)
{
    return must_fail() ? NULL : note_block(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : note_block(__real_calloc(count, size));
}

void *__wrap_realloc(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    heap.held -= size_of(block);
    return note_block(__real_realloc(block, size));
}

void __wrap_free(void *block)
{
    heap.held -= size_of(block);
    __real_free(block);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
