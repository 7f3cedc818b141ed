#include "wire/utf8.h"

/* By a character's size: the fixed bits of its first byte, and its least code point. */
static const int32_t lead_marks[UTF8_MAX_SIZE + 1] = {0, 0, 0xc0, 0xe0, 0xf0};
static const int32_t least_points[UTF8_MAX_SIZE + 1] = {0, 0, 0x80, 0x800, 0x10000};

int32_t utf8_next(struct cursor *cursor)
{
    int lead = cursor_next(cursor);
    if (lead < 0x80)
        return lead == CURSOR_END ? UTF8_INVALID : lead;
    if (utf8_is_continuation(lead))
        return UTF8_INVALID;

    size_t after_lead = cursor->at;
    size_t size = utf8_size_from_lead(lead);
    int32_t point = lead - lead_marks[size];
    size_t seen = 1;
    for (; seen < size && utf8_is_continuation(cursor_peek(cursor)); seen++)
        point = point * 64 + (cursor_next(cursor) - 0x80);

    if (seen == size && point >= least_points[size] && point <= 0x10ffff &&
        !utf8_is_surrogate(point))
        return point;
    cursor->at = after_lead;
    return UTF8_INVALID;
}

size_t utf8_encode(uint32_t point, uint8_t bytes[UTF8_MAX_SIZE])
{
    size_t size = 1;
    while (size < UTF8_MAX_SIZE && point >= (uint32_t)least_points[size + 1])
        size++;
    for (size_t i = size - 1; i > 0; i--) {
        bytes[i] = (uint8_t)(0x80 + point % 64);
        point /= 64;
    }
    bytes[0] = (uint8_t)((uint32_t)lead_marks[size] + point);
    return size;
}
