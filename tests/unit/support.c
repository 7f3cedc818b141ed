#include "support.h"

#include "wire/inbox.h"
#include "wire/rpc.h"

#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    TEXT_SIZE = 1 << 17
};

static char *next_text(void)
{
    static char texts[17][TEXT_SIZE];
    static size_t turn;
    return texts[turn++ % COUNT_OF(texts)];
}

struct span json(const char *format, ...)
{
    char *text = next_text();
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(text, TEXT_SIZE, format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, TEXT_SIZE - 1);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    return span_of_string(text);
}

const char *repeat(char letter, size_t count)
{
    static char text[TEXT_SIZE];
    assert_in_range(count, 0, TEXT_SIZE - 1);
    memset(text, letter, count);
    text[count] = '\0';
    return text;
}

const char *string_of(struct span bytes)
{
    char *text = next_text();
    assert_in_range(bytes.size, 0, TEXT_SIZE - 1);
    assert_null(memchr(bytes.bytes, '\0', bytes.size));
    memmove(text, bytes.bytes, bytes.size);
    text[bytes.size] = '\0';
    return text;
}

void transcribe(struct transcript *transcript, const char *format, ...)
{
    size_t room = sizeof transcript->text - transcript->size;
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(transcript->text + transcript->size, room, format, arguments);
    va_end(arguments);
    assert_in_range(size, 0, room - 1);
    transcript->size += (size_t)size;
}

const char *take_text(struct transcript *transcript)
{
    const char *text = string_of(span_of_string(transcript->text));
    transcript->text[0] = '\0';
    transcript->size = 0;
    return text;
}

const char *take_message(struct outbox *outbox)
{
    if (outbox_pending(outbox).size == 0)
        return "";
    struct inbox inbox = {.parser.limit = SIZE_MAX};
    struct cursor pending = cursor_over(outbox_pending(outbox));
    struct span bytes;
    assert_int_equal(inbox_next(&inbox, &pending, &bytes), INBOX_MESSAGE);
    const char *text = string_of(bytes);
    assert_true(rpc_decode(bytes, &(struct rpc_message){0}, &(struct fault){0}));
    outbox_consume(outbox, pending.at);
    return text;
}

bool send_message(struct outbox *outbox, struct span body)
{
    buffer_put(outbox_begin(outbox), body);
    return outbox_end(outbox);
}

struct span drain(struct outbox *outbox)
{
    struct span pending = outbox_pending(outbox);
    char *text = next_text();
    assert_in_range(pending.size, 0, TEXT_SIZE - 1);
    memcpy(text, pending.bytes, pending.size);
    text[pending.size] = '\0';
    outbox_consume(outbox, pending.size);
    return (struct span){(const uint8_t *)text, pending.size};
}

/* The linker's --wrap sends the allocations of the code under test here. */
void *real_malloc(size_t size) __asm__("__real_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__real_calloc");
void *real_realloc(void *old, size_t size) __asm__("__real_realloc");
void *failing_malloc(size_t size) __asm__("__wrap_malloc");
void *failing_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *failing_realloc(void *old, size_t size) __asm__("__wrap_realloc");

static struct {
    size_t spared, doomed;
    bool has_failed;
} allocations;

bool allocation_fails(void)
{
    if (allocations.doomed == 0)
        return false;
    if (allocations.spared > 0) {
        allocations.spared--;
        return false;
    }
    allocations.doomed--;
    allocations.has_failed = true;
    return true;
}

void *failing_malloc(size_t size)
{
    return allocation_fails() ? NULL : real_malloc(size);
}

void *failing_calloc(size_t count, size_t size)
{
    return allocation_fails() ? NULL : real_calloc(count, size);
}

void *failing_realloc(void *old, size_t size)
{
    return allocation_fails() ? NULL : real_realloc(old, size);
}

void allocations_fail(size_t spared, size_t count)
{
    cJSON_InitHooks(&(cJSON_Hooks){failing_malloc, free});
    allocations.spared = spared;
    allocations.doomed = count;
    allocations.has_failed = false;
}

bool allocations_restore(void)
{
    allocations.doomed = 0;
    return allocations.has_failed;
}

bool chunks_next(struct chunks *chunks, struct cursor *chunk)
{
    free(chunks->copy);
    chunks->copy = NULL;
    size_t size = chunks->input.size - chunks->at;
    if (size == 0)
        return false;
    if (chunks->way == chunks->input.size)
        size = 1;
    else if (chunks->at < chunks->way)
        size = chunks->way;
    chunks->copy = real_malloc(size);
    memcpy(chunks->copy, chunks->input.bytes + chunks->at, size);
    chunks->at += size;
    *chunk = cursor_over((struct span){chunks->copy, size});
    return true;
}
