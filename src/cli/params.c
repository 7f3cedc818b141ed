/* Turns the program's file, --input and --file into the params of `execute`. */
#include "cli/client.h"

#include "broker/log.h"
#include "wire/base64.h"
#include "wire/json.h"
#include "wire/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* Stops soon after `most` bytes, which is then too much for the message anyway. */
static bool read_file(const char *path, uint64_t most, struct buffer *contents)
{
    int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    uint8_t bytes[1 << 16];
    ssize_t size = -1;
    while (fd >= 0 && contents->size <= most && !contents->failed &&
           (size = read(fd, bytes, sizeof bytes)) > 0)
        buffer_put(contents, (struct span){bytes, (size_t)size});
    bool is_read = (size >= 0 && !contents->failed) || log_line("%s: %s", path, strerror(errno));
    close(fd);
    return is_read;
}

void params_put_string(struct buffer *params, struct span text)
{
    struct cursor cursor = cursor_over(text);
    bool is_utf8 = true;
    while (is_utf8 && cursor_left(&cursor) > 0)
        is_utf8 = utf8_next(&cursor) != UTF8_INVALID;

    buffer_put(params, SPAN("\""));
    if (is_utf8)
        text_put_escaped(params, text);
    for (size_t i = 0; !is_utf8 && i < text.size; i++) {
        struct span byte = {text.bytes + i, 1};
        if (text.bytes[i] < 0x80)
            text_put_escaped(params, byte);
        else
            text_put_ascii(params, byte);
    }
    buffer_put(params, SPAN("\""));
}

static void put_key(struct buffer *params, size_t index, const char *name, size_t size)
{
    buffer_put(params, index > 0 ? SPAN(",") : SPAN_EMPTY);
    params_put_string(params, (struct span){(const uint8_t *)name, size});
    buffer_put(params, SPAN(":"));
}

static bool put_input(struct buffer *params, size_t index, const char *input)
{
    const char *equals = strchr(input, '=');
    if (!equals || equals == input)
        return log_line("--input %.80s: expected NAME=JSON", input);
    struct cursor value = cursor_over(span_of_string(equals + 1));
    if (!json_scan_document(&value))
        return log_line("--input %.80s: the value is not JSON; a string needs its quotes, as in "
                        "name='\"text\"'",
                        input);
    put_key(params, index, input, (size_t)(equals - input));
    buffer_put(params, span_of_string(equals + 1));
    return true;
}

/* PATH goes by its last part, and NAME=PATH by the name. */
static struct span name_file(const char *file, const char **path)
{
    const char *equals = strchr(file, '='), *slash = strrchr(file, '/');
    bool is_named = equals && access(file, F_OK) != 0;
    *path = is_named ? equals + 1 : file;
    if (is_named)
        return (struct span){(const uint8_t *)file, (size_t)(equals - file)};
    return span_of_string(slash ? slash + 1 : file);
}

static bool put_file(struct buffer *params, const struct option_list *files, size_t index,
                     uint64_t most)
{
    const char *path, *other;
    struct span name = name_file(files->items[index], &path);
    for (size_t i = 0; i < index; i++)
        if (span_equals(name, name_file(files->items[i], &other)))
            return log_line("--file %s: %s has the same name; use --file NAME=PATH", path, other);

    struct buffer contents = {0};
    bool is_read = read_file(path, most, &contents);
    put_key(params, index, (const char *)name.bytes, name.size);
    buffer_put(params, SPAN("\""));
    base64_put_encoded(params, buffer_span(&contents));
    buffer_put(params, SPAN("\""));
    buffer_free(&contents);
    return is_read;
}

static bool put_program(struct buffer *params, const char *path, uint64_t most)
{
    struct buffer contents = {0};
    bool is_read = read_file(path, most, &contents);
    params_put_string(params, buffer_span(&contents));
    buffer_free(&contents);
    return is_read;
}

bool params_build(const struct options *options, struct buffer *params)
{
    uint64_t limit = options->config.limits.of[LIMIT_MESSAGE_BYTES];
    uint64_t most = limit - RPC_ENVELOPE_ROOM;
    buffer_put(params, options->json ? SPAN("{") : SPAN("{\"stream\":true,"));
    buffer_put(params, SPAN("\"tools\":[],\"code\":"));
    if (!put_program(params, options->program, most))
        return false;

    buffer_put(params, SPAN(",\"inputs\":{"));
    for (size_t i = 0; i < options->inputs.count; i++)
        if (!put_input(params, i, options->inputs.items[i]))
            return false;
    buffer_put(params, SPAN("},\"files\":{"));
    for (size_t i = 0; i < options->files.count && params->size <= most; i++)
        if (!put_file(params, &options->files, i, most))
            return false;
    buffer_put(params, SPAN("}}"));

    if (params->failed)
        return log_line(RPC_NO_MEMORY);
    return params->size <= most ||
           log_line("program too large: with its inputs and files it must fit in %" PRIu64
                    " bytes; raise --max-message-bytes",
                    limit);
}
