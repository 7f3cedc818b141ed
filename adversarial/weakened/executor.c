/* Turns the layers of src/confine off. */
#include "confine/steps.h"
#include "layers.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPTIONAL_STEP(name, layer)                          \
    WRAP(bool, name, struct confinement *confinement)       \
    {                                                       \
        return is_off(layer) || __real_##name(confinement); \
    }

OPTIONAL_STEP(process_leave_session, "session")
OPTIONAL_STEP(process_tie_to_broker, "parent-death")
OPTIONAL_STEP(namespaces_map_ids, "user-ns")
OPTIONAL_STEP(namespaces_name_host, "uts-ns")
OPTIONAL_STEP(rootfs_enter, "root")
OPTIONAL_STEP(rootfs_mount_scratch, "scratch")
OPTIONAL_STEP(landlock_apply, "landlock")
OPTIONAL_STEP(rlimits_apply, "rlimits")
OPTIONAL_STEP(filter_load, "seccomp")

static bool is_template(const struct confinement *confinement)
{
    return confinement->request.scratch_mb == 0;
}

/* The template still lets go of 0 to 2, which carry the runner's own conversation. */
WRAP(bool, process_close_descriptors, struct confinement *confinement)
{
    if (!is_off("descriptors"))
        return __real_process_close_descriptors(confinement);
    int null = is_template(confinement) ? open("/dev/null", O_RDWR) : -1;
    return null < 0 || (dup2(null, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2);
}

/* With no user namespace to give them back, the template must keep its capabilities to clone. */
WRAP(bool, process_drop_capabilities, struct confinement *confinement)
{
    if (is_off("capabilities") || (is_template(confinement) && is_off("user-ns")))
        return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
    return __real_process_drop_capabilities(confinement);
}

static int namespaces_off(void)
{
    return (is_off("user-ns") ? CLONE_NEWUSER : 0) | (is_off("net-ns") ? CLONE_NEWNET : 0) |
           (is_off("pid-ns") ? CLONE_NEWPID : 0) | (is_off("ipc-ns") ? CLONE_NEWIPC : 0) |
           (is_off("uts-ns") ? CLONE_NEWUTS : 0);
}

WRAP(int, unshare, int flags)
{
    return __real_unshare(flags & ~namespaces_off());
}

WRAP(long, syscall, long number, ...)
{
    long arguments[5];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    if (number == SYS_clone)
        arguments[0] &= ~(long)namespaces_off();
    return __real_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                          arguments[4]);
}

WRAP(int, mount, const char *source, const char *target, const char *type, unsigned long flags,
     const void *options)
{
    bool is_uncapped = is_off("scratch-cap") && strcmp(target, CONFINE_SCRATCH) == 0;
    return __real_mount(source, target, type, flags, is_uncapped ? NULL : options);
}

WRAP(int, mount_setattr, int fd, const char *path, unsigned flags, struct mount_attr *attributes,
     size_t size)
{
    return is_off("read-only") ? 0 : __real_mount_setattr(fd, path, flags, attributes, size);
}
