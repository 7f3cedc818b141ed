/*
 * The audit log: one JSON object to a line, in ASCII, appended by one write. It never holds a
 * program, an argument, a result or the token. docs/operations.md has the format.
 */
#pragma once

#include "run/connection.h"
#include "wire/control.h"

struct audit {
    const char *path; /* NULL if there is no log: every record then succeeds */
    int fd;
    int error;         /* of the last write */
    bool is_torn;      /* the log may end in half a line */
    uint64_t unlogged; /* records lost or held back since the last one written */
    uint64_t refusal_minute, refusals;
};

/* Which connection and run a record is about; 0 for none. */
struct audit_subject {
    uint64_t connection, run;
};

/* Both log a failure. After a failed reopening the old file stays in use. */
MUST_USE bool audit_open(struct audit *audit, const char *path);
void audit_reopen(struct audit *audit);

/* Tries to write again if the last record was lost. */
bool audit_is_working(struct audit *audit);

void audit_event(struct audit *audit, const char *event, struct audit_subject subject,
                 const struct control_member *members, size_t count);
void audit_refusal(struct audit *audit, uint64_t connection, const char *address,
                   const char *reason);

/* `id` and `code` are JSON. A run may start only if this says true. */
MUST_USE bool audit_run(struct audit *audit, struct audit_subject subject, struct span id,
                        struct span code);
void audit_call(struct audit *audit, struct audit_subject subject, const struct call_record *call);
void audit_end(struct audit *audit, struct audit_subject subject, const struct end_record *end);
