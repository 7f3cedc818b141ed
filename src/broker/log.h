/* One line for the operator on stderr. Whatever text it quotes stays text. */
#pragma once

#include "wire/span.h"

/* Returns false, for the caller to pass on. */
PRINTF_LIKE(1, 2) bool log_line(const char *format, ...);

/* Puts '?' for every byte of a control character or of invalid UTF-8, and ' ' for a line feed. */
void log_make_printable(char *text);

/* Could this code point move the cursor or reorder text, rather than be shown? */
static inline bool log_is_control(int32_t point)
{
    return point < ' ' || (point >= 0x7f && point <= 0x9f) ||
           (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
}
