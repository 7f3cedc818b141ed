#include "broker/audit.h"

#include "broker/log.h"
#include "broker/loop.h"
#include "wire/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sha2.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    PIPE_BYTES = 1 << 20,
    REFUSALS_PER_MINUTE = 600, /* or strangers could fill the disk, and so stop all runs */
};

static const struct audit_subject nobody = {0, 0};

static bool ends_in_mid_line(const char *path, off_t size)
{
    char last = '\n';
    int fd = size > 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    bool is_read = pread(fd, &last, 1, size - 1) == 1;
    close(fd);
    return is_read && last != '\n';
}

/* On failure the old file, if any, stays. */
static bool open_log(struct audit *audit)
{
    int fd =
        open(audit->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600);
    if (fd < 0)
        return false;
    if (audit->fd >= 0)
        close(audit->fd);
    audit->fd = fd;
    audit->is_torn = ends_in_mid_line(audit->path, lseek(fd, 0, SEEK_END));
    fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES); /* we never wait, so a pipe's reader needs some slack */
    return true;
}

bool audit_open(struct audit *audit, const char *path)
{
    *audit = (struct audit){.path = path, .fd = -1};
    return !path || open_log(audit) || log_line("--audit-log %s: %s", path, strerror(errno));
}

void audit_reopen(struct audit *audit)
{
    if (!audit->path)
        return;
    if (open_log(audit))
        audit_event(audit, "reopen", nobody, NULL, 0);
    else
        log_line("can't reopen the audit log %s as uid %u: %s; still writing to the old file",
                 audit->path, geteuid(), strerror(errno));
}

/* Half a line is taken back where the file allows it, and else ended before the next. */
static int append(struct audit *audit, struct span line)
{
    ssize_t written = write(audit->fd, line.bytes, line.size);
    if (written < 0)
        return errno;
    if ((size_t)written == line.size) {
        audit->is_torn = false;
        return 0;
    }
    audit->is_torn |= ftruncate(audit->fd, lseek(audit->fd, 0, SEEK_CUR) - written) != 0;
    return ENOSPC;
}

static void begin(const struct audit *audit, struct buffer *record, const char *event,
                  struct audit_subject subject)
{
    struct timespec now;
    struct tm parts;
    char time[48];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(time + size, sizeof time - size, ".%03ldZ", now.tv_nsec / 1000000);

    struct control_member members[7] = {{"version", NULL, FORMAT_VERSION},
                                        {"time", time, 0},
                                        {"event", event, 0},
                                        {"pid", NULL, getpid()}};
    size_t count = 4;
    if (subject.connection > 0)
        members[count++] = (struct control_member){"connection", NULL, (int64_t)subject.connection};
    if (subject.run > 0)
        members[count++] = (struct control_member){"run", NULL, (int64_t)subject.run};
    if (audit->unlogged > 0)
        members[count++] = (struct control_member){"unlogged", NULL, (int64_t)audit->unlogged};
    buffer_put(record, SPAN("{"));
    control_put_members(record, members, count);
}

/* Consumes the record. */
static bool finish(struct audit *audit, struct buffer *record, const struct control_member *members,
                   size_t count)
{
    buffer_put(record, count > 0 ? SPAN(",") : SPAN_EMPTY);
    control_put_members(record, members, count);
    struct buffer line = {.failed = record->failed};
    buffer_put(&line, audit->is_torn ? SPAN("\n") : SPAN_EMPTY);
    text_put_ascii(&line, buffer_span(record));
    buffer_put(&line, SPAN("}\n"));

    int error = line.failed ? ENOMEM : append(audit, buffer_span(&line));
    if (error != 0 && audit->error == 0)
        log_line("can't write the audit log %s: %s; new runs are refused", audit->path,
                 strerror(error));
    audit->error = error;
    audit->unlogged = error == 0 ? 0 : audit->unlogged + 1;
    buffer_free(&line);
    buffer_free(record);
    return error == 0;
}

void audit_event(struct audit *audit, const char *event, struct audit_subject subject,
                 const struct control_member *members, size_t count)
{
    if (!audit->path)
        return;
    struct buffer record = {0};
    begin(audit, &record, event, subject);
    finish(audit, &record, members, count);
}

bool audit_is_working(struct audit *audit)
{
    if (audit->error != 0) {
        audit_event(audit, "resume", nobody, NULL, 0);
        audit->unlogged -= audit->error != 0; /* a failed probe is no lost record */
    }
    return audit->error == 0;
}

void audit_refusal(struct audit *audit, uint64_t connection, const char *address,
                   const char *reason)
{
    uint64_t minute = loop_now_ms() / 60000;
    audit->refusals = minute == audit->refusal_minute ? audit->refusals + 1 : 1;
    audit->refusal_minute = minute;
    struct control_member members[] = {{"peer", address, 0}, {"reason", reason, 0}};
    if (audit->refusals <= REFUSALS_PER_MINUTE)
        audit_event(audit, "refuse", (struct audit_subject){connection, 0}, members, 2);
    else
        audit->unlogged++;
}

bool audit_run(struct audit *audit, struct audit_subject subject, struct span id, struct span code)
{
    if (!audit->path)
        return true;
    SHA2_CTX hash;
    int64_t size = 0;
    SHA256Init(&hash);
    struct text_reader reader = text_reader_begin(code);
    for (struct span piece; text_reader_next(&reader, &piece); size += (int64_t)piece.size)
        SHA256Update(&hash, piece.bytes, piece.size);
    char digest[SHA256_DIGEST_STRING_LENGTH];
    struct control_member members[] = {{"code_sha256", SHA256End(&hash, digest), 0},
                                       {"code_bytes", NULL, size}};

    struct buffer record = {0};
    begin(audit, &record, "run", subject);
    buffer_put(&record, SPAN(",\"id\":"));
    buffer_put(&record, id);
    return finish(audit, &record, members, COUNT_OF(members));
}

void audit_call(struct audit *audit, struct audit_subject subject, const struct call_record *call)
{
    if (!audit->path)
        return;
    struct control_member members[] = {
        {"outcome", call->outcome, 0},
        {"args_bytes", NULL, (int64_t)call->args_bytes},
        {"answer_bytes", NULL, (int64_t)call->answer_bytes},
        {"duration_ms", NULL, (int64_t)call->duration_ms},
    };
    struct buffer record = {0};
    begin(audit, &record, "tool_call", subject);
    buffer_put(&record, SPAN(",\"tool\":\""));
    text_put_escaped(&record, tool_name_span(call->tool));
    buffer_put(&record, SPAN("\""));
    finish(audit, &record, members, COUNT_OF(members));
}

void audit_end(struct audit *audit, struct audit_subject subject, const struct end_record *end)
{
    if (!audit->path)
        return;
    const char *status = end->completed ? "completed" : "error";
    struct control_member members[] = {{"status", end->code == RPC_OK ? status : "ended", 0},
                                       {"code", NULL, end->code}};
    struct buffer record = {0};
    begin(audit, &record, "outcome", subject);
    buffer_put(&record, SPAN(",\"usage\":"));
    usage_put(&record, &end->usage);
    finish(audit, &record, members, end->code == RPC_OK ? 1 : 2);
}
