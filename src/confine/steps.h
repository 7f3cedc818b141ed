/* The steps that confine.c puts in order. Each says false, through step_fail, if it can't be done.
 */
#pragma once

#include "confine/confine.h"

/* Notes the call that failed, what it was about (or ""), and errno. */
bool step_fail(struct confinement *confinement, const char *call, const char *subject);

/* process.c */
MUST_USE bool process_close_descriptors(struct confinement *confinement);
MUST_USE bool process_tie_to_broker(struct confinement *confinement);
MUST_USE bool process_leave_session(struct confinement *confinement);
MUST_USE bool process_drop_capabilities(struct confinement *confinement);
MUST_USE bool process_await_watchdog(struct confinement *confinement);
MUST_USE bool process_forbid_dumps(struct confinement *confinement);
MUST_USE bool process_is_unshared(struct confinement *confinement);

/* namespaces.c */
MUST_USE bool namespaces_unshare(struct confinement *confinement);
MUST_USE bool namespaces_keep_proc(struct confinement *confinement);
MUST_USE bool namespaces_map_ids(struct confinement *confinement);
MUST_USE bool namespaces_name_host(struct confinement *confinement);
MUST_USE pid_t namespaces_clone(struct confinement *confinement);

/* mounts.c: lists what this host has of the table, and then the settings' paths. */
MUST_USE bool mounts_choose(struct confinement *confinement);

/* rootfs.c */
MUST_USE bool rootfs_enter(struct confinement *confinement);
MUST_USE bool rootfs_check_readable(struct confinement *confinement);
MUST_USE bool rootfs_mount_scratch(struct confinement *confinement);

/* rlimits.c */
struct rlimit_row {
    const char *name;
    int resource;
    uint64_t value;
};
enum {
    RLIMITS_COUNT = 10
};
void rlimits_list(const struct launch_request *request, struct rlimit_row rows[RLIMITS_COUNT]);
MUST_USE bool rlimits_apply(struct confinement *confinement);

/* landlock.c */
MUST_USE bool landlock_apply(struct confinement *confinement);

/* filter.c. The architecture is one of libseccomp's SCMP_ARCH tokens. */
MUST_USE bool filter_compile_for(struct confinement *confinement, uint32_t architecture);
MUST_USE bool filter_compile(struct confinement *confinement);
MUST_USE bool filter_load(struct confinement *confinement);

/* host.c: why this host would refuse user namespaces, and the fix. Needs the host's /proc. */
const char *host_explain_refusal(void);
