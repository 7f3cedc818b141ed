#include "reader/reader.h"

#include "broker/log.h"
#include "wire/inbox.h"
#include "wire/json.h"
#include "wire/text.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static void lose_output(struct reader *reader, const char *cause)
{
    if (!reader->lost_output)
        log_line("can't write the output: %s", cause);
    reader->lost_output = true;
}

/* A terminal gets escapes in place of control characters. A pipe or a file gets the very bytes. */
static void print_text(struct reader *reader, int fd, struct span text)
{
    struct buffer shown = {0};
    for (struct cursor cursor = cursor_over(text);
         reader->is_terminal[fd] && cursor_left(&cursor) > 0;) {
        size_t start = cursor.at;
        int32_t point = utf8_next(&cursor);
        bool ends_line = point == '\n' || (point == '\r' && cursor_peek(&cursor) == '\n');
        if (text_is_control(point) && !ends_line && point != '\t')
            buffer_format(&shown, "\\u%04x", (unsigned)point);
        else
            buffer_put(&shown, cursor_since(&cursor, start));
    }
    if (shown.failed)
        lose_output(reader, strerror(ENOMEM));
    else if (!save_write(fd, reader->is_terminal[fd] ? buffer_span(&shown) : text) &&
             fd == STDOUT_FILENO)
        lose_output(reader, strerror(errno));
    buffer_free(&shown);
}

static void print_string(struct reader *reader, int fd, struct span string)
{
    struct buffer text = {0};
    struct text_reader pieces = text_reader_begin(string);
    for (struct span piece; text_reader_next(&pieces, &piece);)
        buffer_put(&text, piece);
    print_text(reader, fd, buffer_span(&text));
    if (text.failed)
        lose_output(reader, strerror(ENOMEM));
    buffer_free(&text);
}

static void print_error(struct reader *reader, struct span error)
{
    struct span traceback = fields_get(error, "traceback"), type = fields_get(error, "type");
    if (traceback.size > 2 && reader->has_begun) {
        print_string(reader, STDERR_FILENO, traceback);
        return;
    }
    print_text(reader, STDERR_FILENO, SPAN("glovebox: "));
    print_string(reader, STDERR_FILENO, type);
    print_text(reader, STDERR_FILENO, type.size > 0 ? SPAN(": ") : SPAN_EMPTY);
    print_string(reader, STDERR_FILENO, fields_get(error, "message"));
    print_text(reader, STDERR_FILENO, SPAN("\n"));
}

/* Prints the response as if nothing had been too large for it. */
static void print_json(struct reader *reader, struct span bytes, const struct rpc_message *response)
{
    struct cursor rest = cursor_over(bytes);
    struct span value = fields_get(response->body, "value"), whole = buffer_span(&reader->value);
    if (reader->returned.size > 0 && response->kind == RPC_RESULT &&
        fields_get(response->body, "files").size == 0) {
        print_text(reader, STDOUT_FILENO,
                   cursor_take(&rest, (size_t)(response->body.bytes - bytes.bytes) + 1));
        print_text(reader, STDOUT_FILENO, buffer_span(&reader->returned));
        print_text(reader, STDOUT_FILENO, SPAN("\"},"));
    }
    if (fields_get(value, "$large").size > 0 &&
        json_scan_document(&(struct cursor){whole.bytes, whole.size, 0})) {
        print_text(reader, STDOUT_FILENO,
                   cursor_take(&rest, (size_t)(value.bytes - bytes.bytes) - rest.at));
        print_text(reader, STDOUT_FILENO, whole);
        cursor_take(&rest, value.size);
    }
    print_text(reader, STDOUT_FILENO, cursor_take(&rest, SIZE_MAX));
    print_text(reader, STDOUT_FILENO, SPAN("\n"));
    if (reader->returned.failed || reader->value.failed)
        lose_output(reader, strerror(ENOMEM));
}

/* Once a program may have begun, nothing that it does can pass for a usage error or a broken host.
 */
static enum exit_status judge_response(const struct reader *reader, enum rpc_kind kind,
                                       struct span error)
{
    struct span code = fields_get(error, "code");
    if (!reader->has_begun && span_equals(code, SPAN("-32008")))
        return EXIT_UNAVAILABLE;
    if (!reader->has_begun &&
        (span_equals(code, SPAN("-32602")) || span_equals(code, SPAN("-32700")) ||
         text_is(fields_get(error, "type"), "InvalidRequest")))
        return EXIT_USAGE;
    if (kind == RPC_ERROR || reader->saver.has_failed || reader->lost_output)
        return EXIT_ENDED;
    return error.size > 0 ? EXIT_PROGRAM_ERROR : EXIT_COMPLETED;
}

static void hear_response(struct reader *reader, struct span bytes,
                          const struct rpc_message *response)
{
    struct span error =
        response->kind == RPC_ERROR ? response->body : fields_get(response->body, "error");
    if (reader->settings->json)
        print_json(reader, bytes, response);
    else if (error.size > 0)
        print_error(reader, error);

    struct json_walk files = json_walk_begin(fields_get(response->body, "files"));
    for (struct span name, data;
         json_walk_next(&files, &name, &data) && field_type_of(data) == FIELD_STRING;) {
        reader->saver.name.size = 0; /* each is a whole file */
        reader->has_files = true;
        struct fault fault;
        if (reader->saver.out >= 0 && !transfer_charge(reader, name, data, &fault)) {
            log_line("%s", fault.message);
            reader->saver.has_failed = true;
            break;
        }
        save_piece(&reader->saver, name, data);
    }
    if (reader->has_files && reader->saver.out < 0 && !reader->settings->json)
        log_line("the program left files in out/; give --out DIR to keep them");
    reader->status = judge_response(reader, response->kind, error);
    reader->is_answered = true;
}

static void hear(struct reader *reader, struct span bytes)
{
    struct rpc_message message;
    struct fault fault;
    if (reader->is_answered || !rpc_decode(bytes, &message, &fault))
        return;
    if (message.kind == RPC_NOTIFICATION)
        print_string(reader,
                     text_is(fields_get(message.body, "stream"), "stdout") ? STDOUT_FILENO
                                                                           : STDERR_FILENO,
                     fields_get(message.body, "text"));
    else if (message.kind == RPC_REQUEST) /* the broker refuses every tool call itself */
        transfer_answer(reader, &message);
    else
        hear_response(reader, bytes, &message);
}

/* The broker always reads, so this can't wait for ever. If it has gone, the next read shows that.
 */
static void flush(struct reader *reader)
{
    for (struct span rest; (rest = outbox_pending(&reader->outbox)).size > 0;) {
        ssize_t size = send(reader->broker, rest.bytes, rest.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0 && errno == EAGAIN)
            poll(&(struct pollfd){reader->broker, POLLOUT, 0}, 1, -1);
        else
            outbox_consume(&reader->outbox, size > 0 ? (size_t)size : rest.size);
    }
}

void reader_converse(struct reader *reader)
{
    struct inbox inbox = {.parser.limit = reader->settings->limits.of[LIMIT_MESSAGE_BYTES]};
    uint8_t bytes[1 << 16];
    flush(reader);
    for (ssize_t size;
         !reader->is_answered && (size = read(reader->broker, bytes, sizeof bytes)) > 0;) {
        struct cursor input = cursor_over((struct span){bytes, (size_t)size});
        enum inbox_event event;
        for (struct span message; (event = inbox_next(&inbox, &input, &message)) == INBOX_MESSAGE;
             flush(reader))
            hear(reader, message);
        if (event != INBOX_MORE && !reader->is_answered) { /* it may have been the response */
            log_line("lost a message from the broker: %s", event == INBOX_NO_MEMORY
                                                               ? strerror(ENOMEM)
                                                               : "it is too large or badly framed");
            reader->status = EXIT_ENDED;
            reader->is_answered = true;
        }
    }
    inbox_free(&inbox);
}
