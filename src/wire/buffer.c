#include "wire/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define LEAST_CAPACITY 512

bool buffer_reserve(struct buffer *buffer, size_t more)
{
    if (more <= buffer->capacity - buffer->size)
        return true;
    if (more > SIZE_MAX / 4 - buffer->size)
        return false;
    size_t capacity = buffer->capacity + buffer->capacity / 2 + LEAST_CAPACITY;
    if (capacity < buffer->size + more)
        capacity = buffer->size + more;
    uint8_t *bytes = realloc(buffer->bytes, capacity);
    if (!bytes)
        return false;
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

void buffer_put(struct buffer *buffer, struct span bytes)
{
    if (buffer->failed || bytes.size == 0)
        return;
    if (!buffer_reserve(buffer, bytes.size)) {
        buffer->failed = true;
        return;
    }
    memcpy(buffer->bytes + buffer->size, bytes.bytes, bytes.size);
    buffer->size += bytes.size;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    char text[BUFFER_MAX_FORMATTED + 1];
    va_list arguments;
    va_start(arguments, format);
    buffer->failed |= (size_t)vsnprintf(text, sizeof text, format, arguments) >= sizeof text;
    va_end(arguments);
    buffer_put(buffer, span_of_string(text));
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}
