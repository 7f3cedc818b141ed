#include "wire/base64.h"

static const uint8_t alphabet[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_put_encoded(struct buffer *buffer, struct span bytes)
{
    for (struct cursor cursor = cursor_over(bytes); cursor_left(&cursor) > 0;) {
        struct span group = cursor_take(&cursor, 3);
        uint32_t bits = 0;
        for (size_t i = 0; i < group.size; i++)
            bits |= (uint32_t)group.bytes[i] << (16 - 8 * i);
        uint8_t digits[4];
        for (size_t i = 0; i < sizeof digits; i++)
            digits[i] = i <= group.size ? alphabet[(bits >> (18 - 6 * i)) % 64] : '=';
        buffer_put(buffer, (struct span){digits, sizeof digits});
    }
}

bool base64_put_decoded(struct buffer *buffer, struct span text)
{
    struct cursor cursor = cursor_over(text);
    uint32_t bits = 0;
    for (const uint8_t *digit; (digit = memchr(alphabet, cursor_peek(&cursor), 64)); cursor.at++) {
        bits = (bits % 64) * 64 + (uint32_t)(digit - alphabet);
        size_t place = cursor.at % 4;
        uint8_t byte = (uint8_t)(bits >> (6 - 2 * place));
        if (place > 0)
            buffer_put(buffer, (struct span){&byte, 1});
    }
    if (cursor_accept(&cursor, '='))
        cursor_accept(&cursor, '=');
    return cursor_left(&cursor) == 0 && text.size % 4 == 0;
}
