#include "wire/json.h"

#include "wire/ascii.h"
#include "wire/utf8.h"

static inline void skip_space(struct cursor *cursor)
{
    int byte;
    while ((byte = cursor_peek(cursor)) <= ' ' &&
           (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'))
        cursor->at++;
}

static inline bool accept_after_space(struct cursor *cursor, uint8_t wanted)
{
    skip_space(cursor);
    return cursor_accept(cursor, wanted);
}

MUST_USE static inline bool skip_digits(struct cursor *cursor)
{
    size_t start = cursor->at;
    while (ascii_is_digit(cursor_peek(cursor)))
        cursor->at++;
    return cursor->at > start;
}

MUST_USE static inline bool skip_number(struct cursor *cursor)
{
    cursor_accept(cursor, '-');
    if (!cursor_accept(cursor, '0') && !skip_digits(cursor))
        return false;
    if (cursor_accept(cursor, '.') && !skip_digits(cursor))
        return false;
    if (!cursor_accept(cursor, 'e') && !cursor_accept(cursor, 'E'))
        return true;
    if (!cursor_accept(cursor, '+'))
        cursor_accept(cursor, '-');
    return skip_digits(cursor);
}

/* What follows a backslash. The grammar lets a surrogate stand alone, and so do we. */
MUST_USE static bool skip_escape(struct cursor *cursor)
{
    int byte = cursor_next(cursor);
    if (byte != 'u')
        return byte == '"' || byte == '\\' || byte == '/' || byte == 'b' || byte == 'f' ||
               byte == 'n' || byte == 'r' || byte == 't';
    for (int i = 0; i < 4; i++)
        if (ascii_hex_value(cursor_next(cursor)) < 0)
            return false;
    return true;
}

static inline bool is_plain(int byte)
{
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

MUST_USE static bool skip_string(struct cursor *cursor)
{
    if (!cursor_accept(cursor, '"'))
        return false;
    for (;;) {
        while (is_plain(cursor_peek(cursor)))
            cursor->at++;
        if (cursor_accept(cursor, '"'))
            return true;
        if (cursor_accept(cursor, '\\') ? !skip_escape(cursor) : utf8_next(cursor) < 0x80)
            return false;
    }
}

MUST_USE static bool skip_word(struct cursor *cursor, const char *word, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!cursor_accept(cursor, (uint8_t)word[i]))
            return false;
    return true;
}

MUST_USE static inline bool skip_scalar(struct cursor *cursor)
{
    switch (cursor_peek(cursor)) {
    case '"':
        return skip_string(cursor);
    case 't':
        return skip_word(cursor, "true", 4);
    case 'f':
        return skip_word(cursor, "false", 5);
    case 'n':
        return skip_word(cursor, "null", 4);
    }
    return skip_number(cursor);
}

/* What comes before a value inside a container: in an object, a key and a colon. */
MUST_USE static inline bool take_key(struct cursor *cursor, uint8_t closer, struct span *key)
{
    skip_space(cursor);
    size_t start = cursor->at;
    if (closer == '}' && !skip_string(cursor))
        return false;
    *key = cursor_since(cursor, start);
    return closer != '}' || accept_after_space(cursor, ':');
}

/* Steps over an opening bracket and returns its partner, or 0 if none is next. */
static inline uint8_t take_opener(struct cursor *cursor)
{
    if (accept_after_space(cursor, '{'))
        return '}';
    return cursor_accept(cursor, '[') ? ']' : 0;
}

bool json_skip_value(struct cursor *cursor, size_t max_depth)
{
    uint8_t closers[JSON_MAX_DEPTH];
    size_t depth = 0;
    struct span key;
    for (;;) {
        uint8_t closer = take_opener(cursor);
        if (closer != 0 && (depth >= max_depth || depth >= JSON_MAX_DEPTH))
            return false;
        if (closer == 0 && !skip_scalar(cursor))
            return false;

        if (closer != 0 && !accept_after_space(cursor, closer)) {
            closers[depth++] = closer;
        } else { /* a value is complete, and may complete those around it */
            while (depth > 0 && accept_after_space(cursor, closers[depth - 1]))
                depth--;
            if (depth == 0)
                return true;
            if (!cursor_accept(cursor, ','))
                return false;
        }
        if (!take_key(cursor, closers[depth - 1], &key))
            return false;
    }
}

static bool only_space_is_left(struct cursor *cursor)
{
    skip_space(cursor);
    return cursor_left(cursor) == 0;
}

bool json_scan_document(struct cursor *cursor)
{
    return json_skip_value(cursor, JSON_MAX_DEPTH) && only_space_is_left(cursor);
}

struct json_walk json_walk_begin(struct span document)
{
    struct json_walk walk = {.cursor = cursor_over(document)};
    walk.closer = take_opener(&walk.cursor);
    walk.over = walk.closer == 0;
    return walk;
}

MUST_USE static bool take_member(struct json_walk *walk, struct span *key, struct span *value)
{
    struct cursor *cursor = &walk->cursor;
    if (accept_after_space(cursor, walk->closer)) {
        walk->valid = only_space_is_left(cursor);
        return false;
    }
    if (walk->started && !cursor_accept(cursor, ','))
        return false;
    walk->started = true;
    if (!take_key(cursor, walk->closer, key))
        return false;
    skip_space(cursor);
    size_t start = cursor->at;
    if (!json_skip_value(cursor, JSON_MAX_DEPTH - 1))
        return false;
    *value = cursor_since(cursor, start);
    return true;
}

bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value)
{
    walk->over = walk->over || !take_member(walk, key, value);
    return !walk->over;
}
