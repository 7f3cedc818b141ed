/*
 * Confinement, as two lists of named steps in confine.c: one for the template, one for each
 * executor. A step that fails stops the list, and its process must then exit.
 */
#pragma once

#include "wire/launch.h"
#include "wire/span.h"

#include <limits.h>
#include <linux/filter.h>
#include <sys/types.h>

enum {
    CONFINE_ID = 1000, /* the uid and the gid inside */
    CONFINE_MAX_MOUNTS = LAUNCH_MAX_PATHS + 24,
    CONFINE_MAX_FAILURE = 900,
};

#define CONFINE_SCRATCH "/tmp"

struct settings {
    const char *paths[LAUNCH_MAX_PATHS]; /* from --packages and --read-only */
    size_t path_count;
    bool staged; /* the paths are found by number under LAUNCH_STAGE */
    bool has_packages;
    bool denylist;
    bool no_landlock;
};

enum mount_kind {
    MOUNT_REQUIRED,
    MOUNT_OPTIONAL, /* shown if the host has it */
    MOUNT_FOR_PACKAGES,
    MOUNT_DEVICE,
    MOUNT_OPERATOR, /* one of the settings' paths */
};

struct mount {
    const char *path;
    enum mount_kind kind;
    const char *reason;
};

struct filter {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned short length;
};

/* Zeroed but for its settings. The template fills it in, and executors inherit it. */
struct confinement {
    struct settings settings;
    struct launch_request request;
    struct mount mounts[CONFINE_MAX_MOUNTS];
    size_t mount_count;
    struct filter rules, gate;
    uid_t outer_uid;
    gid_t outer_gid;
    int proc;         /* a detached copy of /proc, for writing id maps */
    const char *hint; /* what the host's settings say about a refusal, or NULL */
    char failure[CONFINE_MAX_FAILURE];
};

/* These need a process with one thread. On failure, `failure` names the step and the fix. */
MUST_USE bool confine_template(struct confinement *confinement);

/* Checks that the template shares nothing with its clones. Call it last before the first clone. */
MUST_USE bool confine_check_template(struct confinement *confinement);

/* As fork, but into new namespaces, and the caller's parent is the child's parent. */
MUST_USE pid_t confine_clone(struct confinement *confinement);
MUST_USE bool confine_executor(struct confinement *confinement);
