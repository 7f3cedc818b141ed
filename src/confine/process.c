/* What a process must shed or be tied to, apart from namespaces and filters. */
#include "confine/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* 0 to 2 are opened anew, so that no two runs share even a file's flags. */
bool process_close_descriptors(struct confinement *confinement)
{
    int null = open("/dev/null", O_RDWR);
    if (null < 0)
        return step_fail(confinement, "open", "/dev/null");
    for (int fd = 0; fd < LAUNCH_FD; fd++)
        if (dup2(null, fd) < 0)
            return step_fail(confinement, "dup2", "");
    return close_range(LAUNCH_FD + 1, ~0U, 0) == 0 || step_fail(confinement, "close_range", "");
}

/* getppid is 0 in a PID namespace. A hang-up shows just as well that we armed too late. */
bool process_tie_to_broker(struct confinement *confinement)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return step_fail(confinement, "prctl", "");
    struct pollfd broker = {.fd = LAUNCH_FD};
    errno = EPIPE;
    return poll(&broker, 1, 0) == 0 || step_fail(confinement, "poll", "");
}

/* Without a controlling terminal there is none to type into, and no process group to signal. */
bool process_leave_session(struct confinement *confinement)
{
    return setsid() >= 0 || step_fail(confinement, "setsid", "");
}

/* Emptying the permitted and inheritable sets empties the ambient set too. */
bool process_drop_capabilities(struct confinement *confinement)
{
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL || capability <= CAP_CHECKPOINT_RESTORE)
        return step_fail(confinement, "prctl", "PR_CAPBSET_DROP");

    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) != 0)
        return step_fail(confinement, "capset", "");
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ||
           step_fail(confinement, "prctl", "PR_SET_NO_NEW_PRIVS");
}

bool process_await_watchdog(struct confinement *confinement)
{
    uint8_t word;
    errno = EPIPE;
    return read(LAUNCH_FD, &word, 1) == 1 || step_fail(confinement, "wait for the broker", "");
}

/* RLIMIT_CORE doesn't stop a dump to a pipe. */
bool process_forbid_dumps(struct confinement *confinement)
{
    return prctl(PR_SET_DUMPABLE, 0) == 0 || step_fail(confinement, "prctl", "PR_SET_DUMPABLE");
}

/* The flag "sh" marks a shared mapping that is, or could be made, writable. */
static bool has_no_shared_memory(struct confinement *confinement)
{
    int fd = openat(confinement->proc, "self/smaps", O_RDONLY | O_CLOEXEC);
    FILE *maps = fd < 0 ? NULL : fdopen(fd, "r");
    if (!maps)
        return step_fail(confinement, "open", "/proc/self/smaps");
    bool shared = false;
    for (char line[512]; !shared && fgets(line, sizeof line, maps);)
        shared = strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " sh ");
    bool unread = ferror(maps);
    fclose(maps);
    errno = unread ? EIO : EBUSY;
    return (!shared && !unread) || step_fail(confinement, "check for shared memory", "");
}

/* Another thread could hold a lock at the clone. Shared memory would join one run to the next. */
bool process_is_unshared(struct confinement *confinement)
{
    struct stat tasks;
    if (fstatat(confinement->proc, "self/task", &tasks, 0) != 0)
        return step_fail(confinement, "stat", "/proc/self/task");
    errno = EBUSY;
    if (tasks.st_nlink != 3) /* two, and one for each thread */
        return step_fail(confinement, "check for threads", "");
    return has_no_shared_memory(confinement);
}
