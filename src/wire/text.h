/* Between JSON strings and UTF-8 text. A string given here has passed the scanner. */
#pragma once

#include "wire/buffer.h"
#include "wire/utf8.h"

/* Decodes a string piece by piece. A lone surrogate becomes U+FFFD; \u0000 stays a zero byte. */
struct text_reader {
    struct cursor cursor;
    uint8_t character[UTF8_MAX_SIZE];
};

struct text_reader text_reader_begin(struct span string);

/* A piece is whole characters, and is valid until the next call. */
MUST_USE bool text_reader_next(struct text_reader *reader, struct span *piece);

/* Decodes a whole string. False if it needs more than the capacity. */
MUST_USE bool text_decode(struct span string, uint8_t *bytes, size_t capacity, size_t *size);

/* Is this value a string that spells the word, which has at most 32 bytes? */
bool text_is(struct span value, const char *word);

/* Appends text as it must stand between quotes. */
void text_put_escaped(struct buffer *buffer, struct span text);

/* Is this string a relative path with no zero byte, and no part that is empty, "." or ".."? */
bool text_is_plain_path(struct span string);

/* Could this code point move the cursor or reorder text, rather than be shown? */
static inline bool text_is_control(int32_t point)
{
    return point < ' ' || (point >= 0x7f && point <= 0x9f) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}

/* Appends JSON with \u escapes for everything beyond printable ASCII. A bad byte is U+DCxx. */
void text_put_ascii(struct buffer *buffer, struct span json);

/* The letter of a byte's two-character escape, or 0. */
static inline uint8_t text_short_escape(uint8_t byte)
{
    switch (byte) {
    case '"':
    case '\\':
        return byte;
    case '\b':
        return 'b';
    case '\f':
        return 'f';
    case '\n':
        return 'n';
    case '\r':
        return 'r';
    case '\t':
        return 't';
    default:
        return 0;
    }
}

/* The number of bytes that text_put_escaped writes for this one. */
static inline size_t text_escaped_size(uint8_t byte)
{
    if (text_short_escape(byte) != 0)
        return 2;
    return byte < ' ' ? 6 : 1;
}
