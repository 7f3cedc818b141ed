/* The namespaces of the template, and those of each executor inside them. */
#include "confine/steps.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NAMESPACES = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS
};

/* The template gets no PID namespace: as a PID 1 it couldn't use CLONE_PARENT. */
bool namespaces_unshare(struct confinement *confinement)
{
    if (unshare(NAMESPACES) != 0)
        return step_fail(confinement, "unshare", "");
    return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 ||
           step_fail(confinement, "mount", "/");
}

/* From a plain descriptor of /proc, ".." would lead to the host's files. From this one it can't. */
bool namespaces_keep_proc(struct confinement *confinement)
{
    confinement->proc =
        open_tree(AT_FDCWD, "/proc", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    return confinement->proc >= 0 || step_fail(confinement, "open_tree", "/proc");
}

static bool write_proc(struct confinement *confinement, const char *path, const char *text)
{
    int fd = openat(confinement->proc, path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return step_fail(confinement, "open", path);
    bool written = write(fd, text, strlen(text)) >= 0 || step_fail(confinement, "write", path);
    close(fd);
    return written;
}

/* One id each, so there is no other to change to, and none is 0. */
bool namespaces_map_ids(struct confinement *confinement)
{
    char uids[32], gids[32];
    snprintf(uids, sizeof uids, "%d %u 1", CONFINE_ID, confinement->outer_uid);
    snprintf(gids, sizeof gids, "%d %u 1", CONFINE_ID, confinement->outer_gid);
    return write_proc(confinement, "self/setgroups", "deny") &&
           write_proc(confinement, "self/uid_map", uids) &&
           write_proc(confinement, "self/gid_map", gids);
}

bool namespaces_name_host(struct confinement *confinement)
{
    static const char name[] = "glovebox";
    return (sethostname(name, sizeof name - 1) == 0 && setdomainname("", 0) == 0) ||
           step_fail(confinement, "sethostname", "");
}

/* glibc caches the thread id, and only the kernel can update it in a child of the raw call. */
pid_t namespaces_clone(struct confinement *confinement)
{
    pid_t *thread_id = NULL;
    if (prctl(PR_GET_TID_ADDRESS, &thread_id) != 0) {
        step_fail(confinement, "prctl", "PR_GET_TID_ADDRESS");
        return -1;
    }
    unsigned long flags = NAMESPACES | CLONE_NEWPID | CLONE_PARENT | CLONE_CHILD_SETTID |
                          CLONE_CHILD_CLEARTID | SIGCHLD;
    /* x86-64 takes the address fourth and aarch64 fifth. The other is TLS, which no flag uses. */
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, thread_id, thread_id);
    if (pid < 0)
        step_fail(confinement, "clone", "");
    return pid;
}
