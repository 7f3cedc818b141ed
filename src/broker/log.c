#include "broker/log.h"

#include "broker/kernel.h"
#include "wire/text.h"

#include <stdarg.h>
#include <stdio.h>

void log_make_printable(char *text)
{
    for (struct cursor cursor = cursor_over(span_of_string(text)); cursor_left(&cursor) > 0;) {
        size_t start = cursor.at;
        int32_t point = utf8_next(&cursor);
        if (text_is_control(point))
            memset(text + start, point == '\n' ? ' ' : '?', cursor.at - start);
    }
}

void log_line(const char *format, ...)
{
    char line[2048] = "glovebox: ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line), format, arguments);
    va_end(arguments);
    log_make_printable(line);
    size_t size = strlen(line);
    line[size++] = '\n';
    kernel_log((struct span){(const uint8_t *)line, size});
}
