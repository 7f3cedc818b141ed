#include "cli/client.h"

#include "broker/broker.h"
#include "broker/log.h"
#include "wire/inbox.h"
#include "wire/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct client {
    const struct options *options;
    int out; /* the --out folder, or -1 */
    bool is_answered;
    enum exit_status status;
};

/* A terminal gets escapes in place of control characters. A pipe or a file gets the very bytes. */
static void print_text(FILE *stream, bool is_terminal, struct span text)
{
    if (!is_terminal) {
        fwrite(text.bytes, 1, text.size, stream);
        return;
    }
    for (struct cursor cursor = cursor_over(text); cursor_left(&cursor) > 0;) {
        size_t start = cursor.at;
        int32_t point = utf8_next(&cursor);
        if (log_is_control(point) && point != '\n' && point != '\t')
            fprintf(stream, "\\u%04x", (unsigned)point);
        else
            fwrite(text.bytes + start, 1, cursor.at - start, stream);
    }
}

static void print_string(FILE *stream, struct span string)
{
    bool is_terminal = isatty(fileno(stream));
    struct text_reader reader = text_reader_begin(string);
    for (struct span piece; text_reader_next(&reader, &piece);)
        print_text(stream, is_terminal, piece);
    fflush(stream);
}

/* The broker is trusted to send the documented shapes. */
static struct span member(struct span object, const char *name)
{
    struct field field = {name, FIELD_ANY};
    struct span value;
    return fields_pick(object, &field, 1, &value).fault <= FIELDS_UNKNOWN ? value : SPAN_EMPTY;
}

/* The engine refused an --input or a --file. What a program raises has frames before its name. */
static bool is_misuse(struct span error)
{
    struct cursor traceback = cursor_over(member(error, "traceback"));
    struct span start = SPAN("\"InvalidRequest: ");
    return span_equals(cursor_take(&traceback, start.size), start);
}

static void print_error(struct span error)
{
    struct span traceback = member(error, "traceback"), type = member(error, "type");
    if (traceback.size > 2 && !is_misuse(error)) {
        print_string(stderr, traceback);
        return;
    }
    fputs("glovebox: ", stderr);
    print_string(stderr, type);
    fputs(type.size > 0 ? ": " : "", stderr);
    print_string(stderr, member(error, "message"));
    fputs("\n", stderr);
}

static enum exit_status judge_response(const struct client *client,
                                       const struct rpc_message *response)
{
    struct span body = response->body;
    struct span error = response->kind == RPC_ERROR ? body : member(body, "error");
    if (error.size > 0 && !client->options->json)
        print_error(error);
    if (response->kind == RPC_ERROR) {
        long code = strtol((const char *)member(error, "code").bytes, NULL, 10);
        if (code == RPC_UNAVAILABLE)
            return EXIT_UNAVAILABLE;
        return code == RPC_INVALID_PARAMS || code == RPC_PARSE_ERROR ? EXIT_USAGE : EXIT_ENDED;
    }
    if (is_misuse(error))
        return EXIT_USAGE;
    struct span files = member(body, "files");
    if (client->out >= 0 && !save_files(client->out, files))
        return EXIT_ENDED;
    if (client->out < 0 && files.size > 2 && !client->options->json)
        log_line("the program left files in out/; give --out DIR to keep them");
    return error.size > 0 ? EXIT_PROGRAM_ERROR : EXIT_COMPLETED;
}

static void receive(struct client *client, struct span bytes)
{
    struct rpc_message message;
    struct rpc_fault fault;
    if (!rpc_decode(bytes, &message, &fault))
        return;
    if (message.kind == RPC_NOTIFICATION) {
        bool is_stdout = text_is(member(message.body, "stream"), "stdout");
        print_string(is_stdout ? stdout : stderr, member(message.body, "text"));
        return;
    }
    if (client->options->json) {
        print_text(stdout, isatty(STDOUT_FILENO), bytes);
        fputs("\n", stdout);
    }
    client->status = judge_response(client, &message);
    client->is_answered = true;
    if (fflush(stdout) != 0 || ferror(stdout)) {
        log_line("can't write the output: %s", strerror(errno));
        client->status = EXIT_ENDED;
    }
}

static void converse(struct client *client, int socket, struct outbox *outbox)
{
    for (struct span rest; (rest = outbox_pending(outbox)).size > 0;) {
        ssize_t size = send(socket, rest.bytes, rest.size, MSG_NOSIGNAL);
        outbox_consume(outbox, size > 0 ? (size_t)size : rest.size);
    }
    struct inbox inbox = {.parser.limit = client->options->config.limits.of[LIMIT_MESSAGE_BYTES]};
    uint8_t bytes[1 << 16];
    for (ssize_t size; !client->is_answered && (size = read(socket, bytes, sizeof bytes)) > 0;) {
        struct cursor input = cursor_over((struct span){bytes, (size_t)size});
        for (struct span message; inbox_next(&inbox, &input, &message) == INBOX_MESSAGE;)
            receive(client, message);
    }
    inbox_free(&inbox);
}

static pid_t start_broker(struct client *client, const struct config *config, int *socket)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        if (dup2(ends[1], STDIN_FILENO) < 0 || dup2(ends[1], STDOUT_FILENO) < 0)
            _exit(BROKER_UNAVAILABLE);
        close(ends[0]);
        close(ends[1]);
        close(client->out);
        _exit((int)broker_serve(config));
    }
    close(ends[1]);
    *socket = ends[0];
    return pid;
}

static enum exit_status run_broker(struct client *client, const struct config *config,
                                   struct outbox *request)
{
    int socket, status = 0;
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the broker's exit status would be lost */
    pid_t broker = start_broker(client, config, &socket);
    if (broker < 0) {
        log_line("sandbox unavailable: start the broker: %s", strerror(errno));
        return EXIT_UNAVAILABLE;
    }
    converse(client, socket, request);
    close(socket);
    waitpid(broker, &status, 0);
    if (client->is_answered)
        return client->status;
    if (WIFEXITED(status) && WEXITSTATUS(status) >= BROKER_MISCONFIGURED) /* and it has said why */
        return WEXITSTATUS(status) == BROKER_MISCONFIGURED ? EXIT_USAGE : EXIT_UNAVAILABLE;
    log_line("the broker ended without an answer");
    return EXIT_ENDED;
}

enum exit_status client_run(struct options *options, struct span params)
{
    struct client client = {.options = options, .out = -1};
    if (options->out && ((mkdir(options->out, 0777) != 0 && errno != EEXIST) ||
                         (client.out = open(options->out, O_DIRECTORY | O_CLOEXEC)) < 0)) {
        log_line("--out %s: %s", options->out, strerror(errno));
        return EXIT_USAGE;
    }
    options->config.one_shot = true;
    options->config.template_runs = 1;

    struct outbox request = {0};
    enum exit_status status = EXIT_UNAVAILABLE;
    if (rpc_send_request(&request, SPAN("1"), "execute", params))
        status = run_broker(&client, &options->config, &request);
    else
        log_line(RPC_NO_MEMORY);
    outbox_free(&request);
    return status;
}
