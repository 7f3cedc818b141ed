/* The namespaces of the template, and those of each executor inside them. */
#include "confine/steps.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS,
    NAP_MS = 10,
    PATIENCE_MS = 3000,
};

/*
 * Dead namespaces count towards user.max_*_namespaces until the kernel frees them. Linux 6.1 frees
 * only some tens of IPC namespaces a second, so a busy broker may have to wait for one.
 */
static bool should_try_again(const struct confinement *confinement, int *waited_ms)
{
    if (errno != ENOSPC || confinement->is_refused || *waited_ms >= PATIENCE_MS)
        return false;
    *waited_ms += NAP_MS;
    usleep(NAP_MS * 1000);
    return true;
}

/* The template gets no PID namespace: as a PID 1 it couldn't use CLONE_PARENT. */
bool namespaces_unshare(struct confinement *confinement, struct fault *fault)
{
    for (int waited_ms = 0; unshare(NAMESPACES) != 0;)
        if (!should_try_again(confinement, &waited_ms))
            return fault_host(fault, "unshare: %m");
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           fault_host(fault, "mount /: %m");
}

/* From a plain descriptor of /proc, ".." would lead to the host's files. From this one it can't. */
bool namespaces_keep_proc(struct confinement *confinement, struct fault *fault)
{
    return rootfs_copy_tree("/proc", &confinement->proc, fault);
}

/* One id each, so there is no other to change to, and none is 0. */
bool namespaces_map_ids(struct confinement *confinement, struct fault *fault)
{
    char uids[32], gids[32];
    snprintf(uids, sizeof uids, "%d %u 1", CONFINE_ID, confinement->outer_uid);
    snprintf(gids, sizeof gids, "%d %u 1", CONFINE_ID, confinement->outer_gid);
    return rootfs_write(confinement->proc, "self/setgroups", 0, SPAN("deny"), fault) &&
           rootfs_write(confinement->proc, "self/uid_map", 0, span_of_string(uids), fault) &&
           rootfs_write(confinement->proc, "self/gid_map", 0, span_of_string(gids), fault);
}

bool namespaces_name_host(struct confinement *confinement, struct fault *fault)
{
    static const char name[] = "glovebox";
    return (sethostname(name, sizeof name - 1) == 0 && setdomainname("", 0) == 0) ||
           fault_host(fault, "sethostname: %m");
}

/*
 * glibc caches the thread id, and only the kernel can update it in the child of a raw clone. From
 * 2.34 glibc tells debuggers the field's offset. Before that it is the address that the kernel
 * clears at exit. Either way we check that the field holds our id.
 */
bool namespaces_find_thread_id(struct confinement *confinement, struct fault *fault)
{
    const uint32_t *field = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid"); /* bits, count, offset */
    if (field)
        confinement->thread_id = (pid_t *)(pthread_self() + field[2]); /* NOLINT(performance-*) */
    else if (prctl(PR_GET_TID_ADDRESS, &confinement->thread_id) != 0)
        return fault_host(fault, "prctl PR_GET_TID_ADDRESS: %m");
    return (confinement->thread_id && *confinement->thread_id == getpid()) ||
           fault_host(fault, "the C library keeps it in an unknown place");
}

pid_t namespaces_clone(const struct confinement *confinement, int *pidfd)
{
    unsigned long flags =
        NAMESPACES | CLONE_NEWPID | CLONE_PARENT | CLONE_PIDFD | CLONE_CHILD_SETTID | SIGCHLD;
    pid_t pid, *id = confinement->thread_id;
    int waited_ms = 0;
    do /* x86-64 takes the address fourth and aarch64 fifth. The other is TLS, which is unused. */
        pid = (pid_t)syscall(SYS_clone, flags, NULL, pidfd, id, id);
    while (pid < 0 && should_try_again(confinement, &waited_ms));
    return pid;
}
