/*
 * What the broker and glovebox-executor say to each other before any program exists. Both are
 * trusted at that time, and come from one build.
 *
 *   broker to template    settings as key=value arguments; then a launch_request for each executor
 *   template to broker    LAUNCH_READY and a JSON object that describes its Python; then for each
 *                         request LAUNCH_CLONED and a pid_t, with the broker's end of a new channel
 *   broker to executor    LAUNCH_READY, once the watchdog can see it
 *   executor to broker    LAUNCH_READY, once it is locked down; after that, untrusted frames
 *
 * Either reports a failure as plain text, as the dynamic loader does, and exits.
 */
#pragma once

#include <stdint.h>

enum {
    LAUNCH_FD = 3, /* in the template its control socket, in an executor its channel */
    LAUNCH_MAX_PACKET = 32768,
    LAUNCH_MAX_PATHS = 32,
    LAUNCH_READY = 0,
    LAUNCH_CLONED = 1,
};

/* Where a root broker stages the paths to show, by number, in its own mount namespace. */
#define LAUNCH_STAGE "/sys"

/* The limits that the kernel enforces, which are fixed when an executor is made. */
struct launch_request {
    uint64_t address_space_mb;
    uint64_t scratch_mb;
    uint64_t max_threads;
};

/* The interpreter reserves far more than it touches, so RLIMIT_AS can only be a loose backstop. */
static inline uint64_t launch_address_space_mb(uint64_t memory_mb)
{
    return memory_mb > 512 ? 4 * memory_mb : 2048;
}
