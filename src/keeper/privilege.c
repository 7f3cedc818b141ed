/* What is done last as root: open a way to the paths to show, and become an ordinary user. */
#include "keeper/keeper.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

bool privilege_choose_user(struct launch *launch, struct fault *fault)
{
    const char *given = launch->settings->user, *name = given ? given : "nobody";
    enum fault_code code = given ? RPC_INVALID_PARAMS : RPC_UNAVAILABLE;
    if (!given && geteuid() != 0 && getuid() != 0)
        return true;
    const struct passwd *user = getpwnam(name);
    if (!user)
        return fault_set(fault, code, "--user %s: no such user", name);
    if (user->pw_uid == 0 || user->pw_gid == 0)
        return fault_set(fault, code, "--user %s: programs never run with root's uid or gid", name);
    if (geteuid() != 0)
        return (user->pw_uid == geteuid() && user->pw_uid == getuid()) ||
               fault_set(fault, code, "--user %s: only root can become another user", name);
    launch->uid = user->pw_uid;
    launch->gid = user->pw_gid;
    return true;
}

bool privilege_find_closed(uid_t uid, gid_t gid, const char *path, char folder[PATH_MAX])
{
    struct stat status;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(folder, PATH_MAX, "%.*s", (int)(slash - path), path);
        if (stat(folder, &status) == 0 && !(status.st_mode & (status.st_uid == uid   ? S_IXUSR
                                                              : status.st_gid == gid ? S_IXGRP
                                                                                     : S_IXOTH)))
            return true;
    }
    return false;
}

/*
 * A path under /root, say, is out of reach after the drop. So, in a mount namespace of our own, we
 * cover the closed folder with an empty one, and mount only the paths to show in that.
 */
MUST_USE static bool open_ways(const struct launch *launch, struct fault *fault)
{
    int trees[CONFINE_MAX_MOUNTS];
    struct mount closed[CONFINE_MAX_MOUNTS];
    char folder[PATH_MAX];
    size_t count = 0;
    struct mount shown;
    for (size_t at = 0; mounts_next(&launch->confinement, &at, &shown);)
        if (*shown.source && privilege_find_closed(launch->uid, launch->gid, shown.source, folder))
            closed[count++] = shown;
    /* Root in a container may lack the right. The template then names the path that it can't reach.
     */
    if (count == 0 || unshare(CLONE_NEWNS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0)
        return true;
    for (size_t i = 0; i < count; i++)
        if (!rootfs_copy_source(closed[i], &trees[i], fault))
            return false;
    for (size_t i = 0; i < count; i++) {
        if (privilege_find_closed(launch->uid, launch->gid, closed[i].source, folder) &&
            mount("tmpfs", folder, "tmpfs", MS_NOSUID | MS_NODEV, "size=1m,mode=755") != 0)
            return fault_host(fault, "mount %s: %m", folder);
        if (!rootfs_attach_tree(trees[i], closed[i].source, fault))
            return false;
    }
    return true;
}

bool privilege_drop(const struct launch *launch, struct fault *fault)
{
    /* An ordinary user may have been lent capabilities. On some hosts a template needs this one. */
    if (launch->uid == 0)
        return process_limit_capabilities(1U << CAP_SYS_ADMIN, fault);
    mode_t mask = umask(022);
    bool are_open = open_ways(launch, fault);
    umask(mask);
    return are_open &&
           ((setgroups(0, NULL) == 0 && setresgid(launch->gid, launch->gid, launch->gid) == 0 &&
             setresuid(launch->uid, launch->uid, launch->uid) == 0) ||
            fault_set(fault, launch->settings->user ? RPC_INVALID_PARAMS : RPC_UNAVAILABLE,
                      "--user: become uid %u: %m; start glovebox as an ordinary user",
                      launch->uid));
}
