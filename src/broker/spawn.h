/* Starts glovebox-executor, from a descriptor that is opened before privileges are dropped. */
#pragma once

#include "broker/config.h"

#include <sys/types.h>

struct spawn {
    int binary;
    const char *arguments[CONFIG_MAX_SETTINGS + 16];
    size_t count;
};

/* Finds the binary beside our own. `mode` is "template" or "policy". Logs a failure. */
MUST_USE bool spawn_prepare(struct spawn *spawn, const struct config *config, const char *mode);

/* There is room for a dozen beyond the config's own. */
void spawn_add_setting(struct spawn *spawn, const char *setting);

/* Becomes the binary, with an empty environment. Returns only on failure. */
void spawn_exec(const struct spawn *spawn);

/* Returns the new template's pid and our end of its control socket, or -1 with errno. */
MUST_USE pid_t spawn_template(const struct spawn *spawn, int *control);
