#include "broker/log.h"

#include "wire/utf8.h"

#include <stdarg.h>
#include <stdio.h>

void log_make_printable(char *text)
{
    for (struct cursor cursor = cursor_over(span_of_string(text)); cursor_left(&cursor) > 0;) {
        size_t start = cursor.at;
        int32_t point = utf8_next(&cursor);
        if (log_is_control(point))
            memset(text + start, point == '\n' ? ' ' : '?', cursor.at - start);
    }
}

bool log_line(const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_make_printable(text);
    fprintf(stderr, "glovebox: %s\n", text);
    return false;
}
