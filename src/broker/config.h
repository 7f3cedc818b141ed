/* What the operator chose. The command line fills it in, and it borrows that line's strings. */
#pragma once

#include "run/limits.h"
#include "wire/launch.h"

enum {
    CONFIG_MAX_SETTINGS = 256
};

struct config {
    struct limits limits;
    uint64_t max_runs;
    uint64_t template_runs; /* 0 for no limit */
    bool one_shot;          /* one run and out: no spare, and failures are the caller's to print */

    const char *listen; /* NULL for stdio */
    const char *token_file;
    bool no_auth;
    const char *audit_log;
    const char *user;
    uint64_t max_connections, handshake_ms, idle_ms, ping_ms, drain_ms;

    /* For glovebox-executor, as key=value. The paths are those among them that are to be shown. */
    const char *settings[CONFIG_MAX_SETTINGS];
    size_t setting_count;
    const char *paths[LAUNCH_MAX_PATHS];
    size_t path_count;
};

static inline struct launch_request config_launch_request(const struct limits *limits)
{
    return (struct launch_request){launch_address_space_mb(limits->of[LIMIT_MEMORY_MB]),
                                   limits->of[LIMIT_SCRATCH_MB], limits->of[LIMIT_THREADS]};
}
