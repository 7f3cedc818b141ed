#include "wire/outbox.h"

#include <assert.h>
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

/* Ends what outbox_begin began, with the header put in front of it. */
MUST_USE static bool commit(struct outbox *outbox, const uint8_t *header, size_t header_size)
{
    struct buffer *queue = &outbox->queue;
    size_t room = header_size + (outbox->use_reserve ? 0 : OUTBOX_RESERVE);
    if (outbox->sealed || queue->failed || !buffer_reserve(queue, room)) {
        queue->size = outbox->start;
        queue->failed = false;
        return outbox->sealed;
    }
    uint8_t *start = queue->bytes + outbox->start;
    memmove(start + header_size, start, queue->size - outbox->start);
    memcpy(start, header, header_size);
    queue->size += header_size;
    return true;
}

struct buffer *outbox_begin(struct outbox *outbox)
{
    outbox->start = outbox->queue.size;
    return &outbox->queue;
}

bool outbox_end(struct outbox *outbox)
{
    uint8_t header[MAX_HEADER_SIZE];
    size_t size = outbox->queue.size - outbox->start;
    if (outbox->framing == OUTBOX_WEBSOCKET)
        return commit(outbox, header, write_websocket_header(header, size));
    int header_size = snprintf((char *)header, sizeof header, "Content-Length: %zu\r\n\r\n", size);
    return commit(outbox, header, (size_t)header_size);
}

bool outbox_send_raw(struct outbox *outbox, struct span bytes)
{
    outbox_begin(outbox);
    return commit(outbox, bytes.bytes, bytes.size);
}

struct span outbox_pending(const struct outbox *outbox)
{
    struct span all = buffer_span(&outbox->queue);
    return (struct span){all.bytes + outbox->taken, all.size - outbox->taken};
}

void outbox_consume(struct outbox *outbox, size_t size)
{
    assert(size <= outbox_pending(outbox).size);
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
