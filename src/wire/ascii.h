/* Character classes that, unlike <ctype.h>, ignore the locale and accept CURSOR_END. */
#pragma once

#include <stdbool.h>

static inline bool ascii_is_digit(int byte)
{
    return byte >= '0' && byte <= '9';
}

static inline int ascii_to_lower(int byte)
{
    return byte >= 'A' && byte <= 'Z' ? byte + ('a' - 'A') : byte;
}

/* The value of a hexadecimal digit, or -1. */
static inline int ascii_hex_value(int byte)
{
    int lower = ascii_to_lower(byte);
    if (lower >= 'a' && lower <= 'f')
        return lower - 'a' + 10;
    return ascii_is_digit(byte) ? byte - '0' : -1;
}

/* What a header's name is made of: "tchar" in RFC 9110, section 5.6.2. */
static inline bool ascii_is_token(int byte)
{
    return byte > ' ' && byte < 0x7f && byte != '"' && byte != '(' && byte != ')' && byte != ',' &&
           byte != '/' && !(byte >= ':' && byte <= '@') && !(byte >= '[' && byte <= ']') &&
           byte != '{' && byte != '}';
}
