/* UTF-8 as RFC 3629 has it: no overlong forms, no surrogates, nothing above U+10FFFF. */
#pragma once

#include "wire/span.h"

enum {
    UTF8_MAX_SIZE = 4,
    UTF8_INVALID = -1,
    UTF8_REPLACEMENT = 0xfffd,
};

/* The next code point. UTF8_INVALID at the end, or after stepping over one bad byte. */
int32_t utf8_next(struct cursor *cursor);

/* Returns the number of bytes written. */
size_t utf8_encode(uint32_t point, uint8_t bytes[UTF8_MAX_SIZE]);

static inline bool utf8_is_continuation(int byte)
{
    return byte >= 0x80 && byte < 0xc0;
}

/* The size of the character that this byte would begin. */
static inline size_t utf8_size_from_lead(int byte)
{
    if (byte < 0xc0)
        return 1;
    if (byte < 0xe0)
        return 2;
    return byte < 0xf0 ? 3 : 4;
}

static inline bool utf8_is_surrogate(int32_t point)
{
    return point >= 0xd800 && point <= 0xdfff;
}
