#include "broker/privilege.h"

#include "broker/log.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static bool stage_path(const char *path, size_t number)
{
    char place[32];
    struct stat status;
    snprintf(place, sizeof place, LAUNCH_STAGE "/%zu", number);
    return stat(path, &status) == 0 &&
           (S_ISDIR(status.st_mode) ? mkdir(place, 0755) : mknod(place, S_IFREG, 0)) == 0 &&
           mount(path, place, NULL, MS_BIND | MS_REC, NULL) == 0;
}

/* A path under a folder that only root may enter is out of reach after the drop. */
bool privilege_stage_paths(const struct config *config)
{
    if (geteuid() != 0 || config->path_count == 0 || unshare(CLONE_NEWNS) != 0 ||
        mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) != 0 ||
        mount("tmpfs", LAUNCH_STAGE, "tmpfs", MS_NOSUID | MS_NODEV, "size=1m,mode=755") != 0)
        return false;
    for (size_t i = 0; i < config->path_count; i++)
        if (!stage_path(config->paths[i], i))
            return false;
    return true;
}

static bool become(const char *name)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        return log_line("--user %s: no such user", name);
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;
    if (uid == 0 || gid == 0)
        return log_line("--user %s: programs never run with root's uid or gid", name);
    if (geteuid() != 0)
        return (uid == geteuid() && uid == getuid()) ||
               log_line("--user %s: only root can become another user", name);
    return (setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0) ||
           log_line("--user %s: %s; start glovebox as an ordinary user", name, strerror(errno));
}

bool privilege_drop(const struct config *config)
{
    if ((config->user || geteuid() == 0 || getuid() == 0) &&
        !become(config->user ? config->user : "nobody"))
        return false;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 ||
           log_line("no_new_privs: %s", strerror(errno));
}
