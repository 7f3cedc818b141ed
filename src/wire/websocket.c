#include "wire/websocket.h"

#include "wire/utf8.h"

#include <assert.h>

enum {
    FINAL = 0x80, /* in a header's first byte, beside three reserved bits and the opcode */
    CONTINUATION = 0,
    TEXT = 1,
    BINARY = 2,
    CLOSE = 8,
    PING = 9,
    PONG = 10,
    MASKED = 0x80, /* in its second byte, beside the size */
    MAX_SHORT_SIZE = 125,
    MASK_SIZE = 4,
};

/* How many bytes the size takes after the first two. */
static size_t size_width(const uint8_t *header)
{
    int size = header[1] & ~MASKED;
    return size <= MAX_SHORT_SIZE ? 0 : size == 126 ? 2 : 8;
}

static bool has_header(const struct websocket *websocket)
{
    return websocket->header_size == 2 + size_width(websocket->header) + MASK_SIZE;
}

/* Each of the judge functions returns WEBSOCKET_OPEN, or the code to close with. */
static unsigned judge_kind(const struct websocket *websocket)
{
    int opcode = websocket->header[0] & ~FINAL; /* with the reserved bits, which must be 0 */
    bool is_valid =
        websocket->is_fragmented ? opcode == CONTINUATION : opcode == TEXT || opcode == BINARY;
    if (opcode >= CLOSE && opcode <= PONG)
        is_valid = (websocket->header[0] & FINAL) && size_width(websocket->header) == 0;
    if (!is_valid || !(websocket->header[1] & MASKED))
        return WEBSOCKET_PROTOCOL_ERROR;
    return opcode == BINARY ? WEBSOCKET_NOT_TEXT : WEBSOCKET_OPEN;
}

static unsigned judge_size(struct websocket *websocket)
{
    size_t width = size_width(websocket->header);
    uint64_t size = width == 0 ? websocket->header[1] % MASKED : 0;
    for (size_t i = 0; i < width; i++)
        size = size << 8 | websocket->header[2 + i];
    websocket->left = size;
    websocket->payload_start = websocket->message.size;
    if (width > 0 && (size <= (width == 2 ? MAX_SHORT_SIZE : UINT16_MAX) || size > INT64_MAX))
        return WEBSOCKET_PROTOCOL_ERROR;
    websocket->is_too_large =
        !(websocket->header[0] & CLOSE) && size > websocket->limit - websocket->message.size;
    return websocket->is_too_large ? WEBSOCKET_TOO_LARGE : WEBSOCKET_OPEN;
}

static void read_header(struct websocket *websocket, struct cursor *input)
{
    while (websocket->close == WEBSOCKET_OPEN && !has_header(websocket) && cursor_left(input) > 0) {
        assert(websocket->header_size < sizeof websocket->header);
        websocket->header[websocket->header_size++] = (uint8_t)cursor_next(input);
        if (websocket->header_size == 2)
            websocket->close = judge_kind(websocket);
        else if (has_header(websocket))
            websocket->close = judge_size(websocket);
    }
}

/* Eight bytes at a time, which is several times faster. */
static void unmask(struct buffer *buffer, size_t at, const uint8_t mask[MASK_SIZE])
{
    uint32_t half;
    memcpy(&half, mask, sizeof half);
    uint64_t word;
    uint8_t *bytes = buffer->bytes;
    size_t size = buffer->size;
    for (; size - at >= sizeof word; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        word ^= (uint64_t)half << 32 | half;
        memcpy(bytes + at, &word, sizeof word);
    }
    for (size_t i = 0; at + i < size; i++)
        bytes[at + i] ^= mask[i % MASK_SIZE];
}

/* Returns the first byte that is not ASCII. This too goes eight bytes at a time while it can. */
static int skip_ascii(struct cursor *cursor)
{
    for (uint64_t word = 0; cursor_left(cursor) >= sizeof word; cursor->at += sizeof word) {
        memcpy(&word, cursor->bytes + cursor->at, sizeof word);
        if (word & UINT64_C(0x8080808080808080))
            break;
    }
    while (cursor_peek(cursor) != CURSOR_END && cursor_peek(cursor) < 0x80)
        cursor->at++;
    return cursor_peek(cursor);
}

/* Checks the text from `checked` on. Unless it is final, it may end within a character. */
static unsigned judge_text(struct span text, size_t *checked, bool is_final)
{
    struct cursor cursor = {text.bytes, text.size, *checked};
    for (int lead; (lead = skip_ascii(&cursor)) != CURSOR_END;) {
        if (!is_final && lead <= 0xf4 && cursor_left(&cursor) < utf8_size_from_lead(lead))
            break;
        if (utf8_next(&cursor) == UTF8_INVALID)
            return WEBSOCKET_NOT_UTF8;
    }
    *checked = cursor.at;
    return WEBSOCKET_OPEN;
}

/* The peer's code is echoed, if it is one that a peer may send: section 7.4. */
static unsigned judge_close(struct span payload)
{
    if (payload.size < 2)
        return payload.size == 0 ? WEBSOCKET_NORMAL : WEBSOCKET_PROTOCOL_ERROR;
    unsigned code = payload.bytes[0] * 256U + payload.bytes[1];
    if (!(code >= 1000 && code <= 1003) && !(code >= 1007 && code <= 1014) &&
        !(code >= 3000 && code <= 4999))
        return WEBSOCKET_PROTOCOL_ERROR;
    return judge_text(payload, &(size_t){2}, true) == WEBSOCKET_OPEN ? code : WEBSOCKET_NOT_UTF8;
}

MUST_USE static bool send_control(struct outbox *outbox, uint8_t opcode, struct span payload)
{
    uint8_t frame[2 + MAX_SHORT_SIZE] = {FINAL | opcode, (uint8_t)payload.size};
    assert(payload.size <= MAX_SHORT_SIZE);
    memcpy(frame + 2, payload.bytes, payload.size);
    return outbox_send_raw(outbox, (struct span){frame, 2 + payload.size});
}

static void end_frame(struct websocket *websocket, struct outbox *outbox)
{
    size_t start = websocket->payload_start;
    const uint8_t *mask = websocket->header + websocket->header_size - MASK_SIZE;
    unmask(&websocket->message, start, mask);
    struct span all = buffer_span(&websocket->message);
    struct span payload = {all.bytes + start, all.size - start};
    int opcode = websocket->header[0] & ~FINAL;
    websocket->header_size = 0;

    if (opcode >= CLOSE) {
        if (opcode == CLOSE)
            websocket->close = judge_close(payload);
        else if (opcode == PING && !send_control(outbox, PONG, payload))
            websocket->close = WEBSOCKET_NO_MEMORY;
        websocket->message.size = start;
        return;
    }
    websocket->is_fragmented = !(websocket->header[0] & FINAL);
    websocket->close = judge_text(all, &websocket->checked, !websocket->is_fragmented);
    websocket->is_delivered = !websocket->is_fragmented && websocket->close == WEBSOCKET_OPEN;
}

bool websocket_next(struct websocket *websocket, struct cursor *input, struct outbox *outbox,
                    struct span *message)
{
    if (websocket->is_delivered) {
        buffer_free(&websocket->message);
        *websocket = (struct websocket){.limit = websocket->limit};
    }
    while (!websocket->is_delivered) {
        read_header(websocket, input);
        if (websocket->close != WEBSOCKET_OPEN || !has_header(websocket))
            return false;
        struct span piece = cursor_take(input, websocket->left);
        buffer_put(&websocket->message, piece);
        websocket->left -= piece.size;
        if (websocket->message.failed)
            websocket->close = WEBSOCKET_NO_MEMORY;
        else if (websocket->left > 0)
            return false;
        else
            end_frame(websocket, outbox);
    }
    *message = buffer_span(&websocket->message);
    return true;
}

bool websocket_ping(struct outbox *outbox)
{
    return send_control(outbox, PING, SPAN_EMPTY);
}

void websocket_close(struct websocket *websocket, struct outbox *outbox, unsigned code)
{
    if (websocket->close == WEBSOCKET_OPEN)
        websocket->close = code;
    uint8_t payload[] = {(uint8_t)(websocket->close >> 8), (uint8_t)websocket->close};
    outbox->use_reserve = true;
    /* If this fails, the peer still sees the stream end. */
    (void)!send_control(outbox, CLOSE, (struct span){payload, sizeof payload});
    outbox->sealed = true;
    buffer_free(&websocket->message);
    websocket->is_delivered = false;
}
