#include "confine/steps.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct step {
    const char *name;
    bool (*take)(struct confinement *confinement);
    const char *fix; /* NULL if the likely cause is a host that refuses user namespaces */
};

static const char old_kernel[] =
    "Use Linux 5.14 or later. In a container, use deploy/seccomp.json.";
static const char bad_path[] = "Make the path readable to the broker's user (--user), and every "
                               "folder above it searchable.";

static const struct step template_steps[] = {
    {"descriptors", process_close_descriptors, old_kernel},
    {"session", process_leave_session, old_kernel},
    {"paths to show", mounts_choose, bad_path},
    {"namespaces", namespaces_unshare, NULL},
    /* After the change of credentials, which may clear the signal. */
    {"parent-death signal", process_tie_to_broker, old_kernel},
    /* Executors need /proc for their id maps, and the new root has none. */
    {"private /proc", namespaces_keep_proc, NULL},
    /* Until ids are mapped, creating a file gives EOVERFLOW. */
    {"id maps", namespaces_map_ids, NULL},
    {"host name", namespaces_name_host, NULL},
    {"root filesystem", rootfs_enter, NULL},
    /* A clone gets a full set again, but only within its own user namespace. */
    {"capabilities", process_drop_capabilities, old_kernel},
    /* Capabilities would have passed this check for us. */
    {"paths to show", rootfs_check_readable, bad_path},
    {"seccomp", filter_compile, "Install libseccomp 2.5.4 or later."},
};

static const struct step executor_steps[] = {
    {"parent-death signal", process_tie_to_broker, old_kernel},
    {"id maps", namespaces_map_ids, NULL},
    /* The copy of /proc goes as soon as it has served, with whatever a preloaded module opened. */
    {"descriptors", process_close_descriptors, old_kernel},
    {"session", process_leave_session, old_kernel},
    /* Mounting needs capabilities, and Landlock forbids it. */
    {"scratch folder", rootfs_mount_scratch, NULL},
    {"capabilities", process_drop_capabilities, old_kernel},
    {"Landlock", landlock_apply,
     "Enable Landlock in the kernel (lsm=landlock,...) and in any container's seccomp profile, or "
     "waive it with --no-landlock."},
    {"resource limits", rlimits_apply, old_kernel},
    {"watchdog", process_await_watchdog,
     "The broker needs /proc for its own PID namespace, and spare descriptors (ulimit -n)."},
    /* Under hidepid this hides us from the watchdog, unless it has our status file open already. */
    {"core dumps", process_forbid_dumps, old_kernel},
    /* Last, because it forbids most of the above. */
    {"seccomp", filter_load, "Use a kernel with CONFIG_SECCOMP_FILTER, and allow seccomp(2)."},
};

bool step_fail(struct confinement *confinement, const char *call, const char *subject)
{
    snprintf(confinement->failure, sizeof confinement->failure, "%s%s%.300s: %s", call,
             *subject ? " " : "", subject, strerror(errno));
    return false;
}

static bool explain(struct confinement *confinement, const char *step, const char *fix)
{
    char detail[400];
    snprintf(detail, sizeof detail, "%.399s", confinement->failure);
    snprintf(confinement->failure, sizeof confinement->failure, "%s: %s. %s", step, detail,
             fix ? fix : confinement->hint);
    return false;
}

static bool take_steps(struct confinement *confinement, const struct step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!steps[i].take(confinement))
            return explain(confinement, steps[i].name, steps[i].fix);
    return true;
}

bool confine_template(struct confinement *confinement)
{
    confinement->hint = host_explain_refusal();
    confinement->outer_uid = geteuid();
    confinement->outer_gid = getegid();
    if (!take_steps(confinement, template_steps, COUNT_OF(template_steps)))
        return false;
    confinement->outer_uid = confinement->outer_gid = CONFINE_ID;
    return true;
}

bool confine_check_template(struct confinement *confinement)
{
    return process_is_unshared(confinement) ||
           explain(confinement, "template",
                   "A --preload module must leave no thread and no shared memory behind.");
}

pid_t confine_clone(struct confinement *confinement)
{
    pid_t pid = namespaces_clone(confinement);
    if (pid >= 0)
        return pid;
    const char *fix = NULL;
    if (errno == EAGAIN)
        fix = "Raise the broker's process limit (ulimit -u, TasksMax).";
    else if (errno == EINVAL)
        fix = "Use a kernel with CONFIG_CHECKPOINT_RESTORE and CONFIG_PID_NS.";
    explain(confinement, "namespaces", fix);
    return pid;
}

bool confine_executor(struct confinement *confinement)
{
    return take_steps(confinement, executor_steps, COUNT_OF(executor_steps));
}
