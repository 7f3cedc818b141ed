#include "wire/outbox.h"

#include <stdio.h>

enum {
    MAX_HEADER_SIZE = 48,
    KEPT_CAPACITY = 16384,
};

/* RFC 6455, section 5.2: a final, unmasked text frame. */
static size_t write_websocket_header(uint8_t header[MAX_HEADER_SIZE], uint64_t size)
{
    header[0] = 0x81;
    if (size < 126) {
        header[1] = (uint8_t)size;
        return 2;
    }
    size_t width = size <= UINT16_MAX ? 2 : 8;
    header[1] = width == 2 ? 126 : 127;
    for (size_t i = 0; i < width; i++)
        header[2 + i] = (uint8_t)(size >> (8 * (width - 1 - i)));
    return 2 + width;
}

static size_t write_header(const struct outbox *outbox, uint8_t header[MAX_HEADER_SIZE],
                           size_t size)
{
    if (outbox->framing == OUTBOX_WEBSOCKET)
        return write_websocket_header(header, size);
    return (size_t)snprintf((char *)header, MAX_HEADER_SIZE, "Content-Length: %zu\r\n\r\n", size);
}

static bool make_room(struct outbox *outbox, size_t size)
{
    return buffer_reserve(&outbox->queue, size + (outbox->use_reserve ? 0 : OUTBOX_RESERVE));
}

bool outbox_send(struct outbox *outbox, const struct span *parts, size_t count)
{
    if (outbox->sealed)
        return true;
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    uint8_t header[MAX_HEADER_SIZE];
    size_t header_size = write_header(outbox, header, size);
    if (!make_room(outbox, header_size + size))
        return false;
    buffer_put(&outbox->queue, (struct span){header, header_size});
    for (size_t i = 0; i < count; i++)
        buffer_put(&outbox->queue, parts[i]);
    return true;
}

bool outbox_send_raw(struct outbox *outbox, struct span bytes)
{
    if (outbox->sealed)
        return true;
    if (!make_room(outbox, bytes.size))
        return false;
    buffer_put(&outbox->queue, bytes);
    return true;
}

bool outbox_keep_reserve(struct outbox *outbox)
{
    return make_room(outbox, 0);
}

struct span outbox_pending(const struct outbox *outbox)
{
    struct span all = buffer_span(&outbox->queue);
    return (struct span){all.bytes + outbox->taken, all.size - outbox->taken};
}

void outbox_consume(struct outbox *outbox, size_t size)
{
    outbox->taken += size;
    /* Moving only once half has gone keeps the cost linear and the waste bounded. */
    struct span rest = outbox_pending(outbox);
    if (outbox->taken > rest.size) {
        memmove(outbox->queue.bytes, rest.bytes, rest.size);
        outbox->queue.size = rest.size;
        outbox->taken = 0;
    }
}

void outbox_trim(struct outbox *outbox)
{
    struct buffer small = {0};
    if (outbox->queue.size == 0 && outbox->queue.capacity > KEPT_CAPACITY &&
        buffer_reserve(&small, OUTBOX_RESERVE)) {
        buffer_free(&outbox->queue);
        outbox->queue = small;
    }
}

void outbox_free(struct outbox *outbox)
{
    buffer_free(&outbox->queue);
    outbox->taken = 0;
}
