#include "wire/text.h"

#include "wire/ascii.h"

enum {
    HIGH_SURROGATE = 0xd800,
    LOW_SURROGATE = 0xdc00,
    SURROGATE_RANGE = 0x400,
    FIRST_PAIRED_POINT = 0x10000,
};

struct text_reader text_reader_begin(struct span string)
{
    struct span inside =
        string.size >= 2 ? (struct span){string.bytes + 1, string.size - 2} : SPAN_EMPTY;
    return (struct text_reader){.cursor = cursor_over(inside)};
}

static int32_t read_hex(struct cursor *cursor)
{
    int32_t unit = 0;
    for (int i = 0; i < 4; i++)
        unit = unit * 16 + ascii_hex_value(cursor_next(cursor));
    return unit;
}

static int32_t read_unicode_escape(struct cursor *cursor)
{
    int32_t first = read_hex(cursor);
    if (!utf8_is_surrogate(first))
        return first;
    struct cursor ahead = *cursor;
    if (first >= LOW_SURROGATE || !cursor_accept(&ahead, '\\') || !cursor_accept(&ahead, 'u'))
        return UTF8_REPLACEMENT;
    int32_t second = read_hex(&ahead);
    if (!utf8_is_surrogate(second) || second < LOW_SURROGATE)
        return UTF8_REPLACEMENT;
    *cursor = ahead;
    return FIRST_PAIRED_POINT + (first - HIGH_SURROGATE) * SURROGATE_RANGE +
           (second - LOW_SURROGATE);
}

static int32_t read_escape(struct cursor *cursor)
{
    int letter = cursor_next(cursor);
    if (letter == 'u')
        return read_unicode_escape(cursor);
    for (int byte = '\b'; byte <= '\r'; byte++)
        if (text_short_escape((uint8_t)byte) == letter)
            return byte;
    return letter;
}

bool text_reader_next(struct text_reader *reader, struct span *piece)
{
    if (cursor_accept(&reader->cursor, '\\')) {
        uint32_t point = (uint32_t)read_escape(&reader->cursor);
        *piece = (struct span){reader->character, utf8_encode(point, reader->character)};
    } else {
        *piece = cursor_take_until(&reader->cursor, '\\');
    }
    return piece->size > 0;
}

bool text_decode(struct span string, uint8_t *bytes, size_t capacity, size_t *size)
{
    struct text_reader reader = text_reader_begin(string);
    struct span piece;
    for (*size = 0; text_reader_next(&reader, &piece); *size += piece.size) {
        if (piece.size > capacity - *size)
            return false;
        memcpy(bytes + *size, piece.bytes, piece.size);
    }
    return true;
}

bool text_is(struct span value, const char *word)
{
    uint8_t bytes[32];
    size_t size;
    return value.size > 0 && value.bytes[0] == '"' &&
           text_decode(value, bytes, sizeof bytes, &size) &&
           span_equals((struct span){bytes, size}, span_of_string(word));
}

bool text_is_plain_path(struct span string)
{
    struct text_reader reader = text_reader_begin(string);
    size_t dots = 0; /* so far in this part; any other byte counts as three */
    for (struct span piece; text_reader_next(&reader, &piece);) {
        for (size_t i = 0; i < piece.size; i++) {
            if (piece.bytes[i] == 0 || (piece.bytes[i] == '/' && dots < 3))
                return false;
            dots = piece.bytes[i] == '/' ? 0 : dots + (piece.bytes[i] == '.' ? 1 : 3);
        }
    }
    return dots >= 3;
}

static void put_unit(struct buffer *buffer, int32_t unit)
{
    static const uint8_t digits[] = "0123456789abcdef";
    uint8_t escape[] = {'\\', 'u', 0, 0, 0, 0};
    for (size_t i = sizeof escape - 1; i >= 2; i--, unit /= 16)
        escape[i] = digits[unit % 16];
    buffer_put(buffer, (struct span){escape, sizeof escape});
}

void text_put_escaped(struct buffer *buffer, struct span text)
{
    struct cursor cursor = cursor_over(text);
    while (cursor_left(&cursor) > 0) {
        size_t start = cursor.at;
        while (cursor_left(&cursor) > 0 && text_escaped_size((uint8_t)cursor_peek(&cursor)) == 1)
            cursor.at++;
        buffer_put(buffer, cursor_since(&cursor, start));

        int byte = cursor_next(&cursor);
        if (byte == CURSOR_END)
            return;
        uint8_t escape[] = {'\\', text_short_escape((uint8_t)byte)};
        if (escape[1] != 0)
            buffer_put(buffer, (struct span){escape, sizeof escape});
        else
            put_unit(buffer, byte);
    }
}

void text_put_ascii(struct buffer *buffer, struct span json)
{
    struct cursor cursor = cursor_over(json);
    while (cursor_left(&cursor) > 0) {
        size_t start = cursor.at;
        int lead = cursor_peek(&cursor);
        int32_t point = utf8_next(&cursor);
        if (point == UTF8_INVALID) {
            put_unit(buffer, LOW_SURROGATE + lead);
        } else if (point >= FIRST_PAIRED_POINT) {
            put_unit(buffer, HIGH_SURROGATE + (point - FIRST_PAIRED_POINT) / SURROGATE_RANGE);
            put_unit(buffer, LOW_SURROGATE + (point - FIRST_PAIRED_POINT) % SURROGATE_RANGE);
        } else if (point < ' ' || point > '~') {
            put_unit(buffer, point);
        } else {
            buffer_put(buffer, cursor_since(&cursor, start));
        }
    }
}
