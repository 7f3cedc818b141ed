/* One line for the operator on stderr. Whatever text it quotes stays text. */
#pragma once

#include "wire/span.h"

/* In the broker this never waits: a line that stderr has no room for is lost. */
PRINTF_LIKE(1, 2) void log_line(const char *format, ...);

/* Puts '?' for every byte of a control character or of invalid UTF-8, and ' ' for a line feed. */
void log_make_printable(char *text);
