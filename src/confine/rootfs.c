/* Builds the read-only root in the template, and the private scratch folder in each executor. */
#include "confine/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TEMPLATE_SCRATCH_MB = 16, /* for preloaded modules' caches; an executor's covers it */
    INODES_PER_MB = 128,
};

static bool make_read_only(struct confinement *confinement, int tree, const struct mount *mount)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    attributes.attr_set |= mount->kind == MOUNT_DEVICE ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_NODEV;
    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) ==
               0 ||
           step_fail(confinement, "mount_setattr", mount->path);
}

/* A detached, read-only copy, which stays usable when the source has gone out of sight. */
static bool copy_tree(struct confinement *confinement, const char *source,
                      const struct mount *mount, int *tree)
{
    *tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    return *tree >= 0 ? make_read_only(confinement, *tree, mount)
                      : step_fail(confinement, "open_tree", mount->path);
}

static bool make_mount_point(const char *path, bool is_folder)
{
    char prefix[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(prefix, sizeof prefix, "%.*s", (int)(slash - path), path);
        if (mkdir(prefix, 0755) != 0 && errno != EEXIST)
            return false;
    }
    return (is_folder ? mkdir(path, 0755) : mknod(path, S_IFREG | 0444, 0)) == 0 || errno == EEXIST;
}

static bool attach_tree(struct confinement *confinement, int tree, const char *path)
{
    struct stat status;
    if (fstat(tree, &status) != 0 || !make_mount_point(path, S_ISDIR(status.st_mode)))
        return step_fail(confinement, "make mount point", path);
    if (move_mount(tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) != 0)
        return step_fail(confinement, "move_mount", path);
    return close(tree) == 0 || step_fail(confinement, "close", path);
}

static bool mount_scratch(struct confinement *confinement, uint64_t size_mb)
{
    char options[96];
    snprintf(options, sizeof options, "size=%" PRIu64 "m,nr_inodes=%" PRIu64 ",mode=700", size_mb,
             size_mb * INODES_PER_MB);
    if (mount("tmpfs", CONFINE_SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, options) != 0)
        return step_fail(confinement, "mount", CONFINE_SCRATCH);
    return chdir(CONFINE_SCRATCH) == 0 || step_fail(confinement, "chdir", CONFINE_SCRATCH);
}

/* /proc is the one folder that is sure to exist, and we have our copy of it. */
static bool pivot_to_empty_root(struct confinement *confinement)
{
    if (mount("tmpfs", "/proc", "tmpfs", MS_NOSUID | MS_NODEV, "size=1m,mode=755") != 0)
        return step_fail(confinement, "mount", "the new root");
    /* With "." twice the old root lands on top of the new one, from where it can be detached. */
    if (chdir("/proc") != 0 || syscall(SYS_pivot_root, ".", ".") != 0)
        return step_fail(confinement, "pivot_root", "");
    return (umount2(".", MNT_DETACH) == 0 && chdir("/") == 0) ||
           step_fail(confinement, "umount2", "the old root");
}

static bool write_file(struct confinement *confinement, const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    return (fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text) && close(fd) == 0) ||
           step_fail(confinement, "write", path);
}

/* The user has a name and a home, for getpass and pathlib. */
static bool furnish_root(struct confinement *confinement)
{
    _Static_assert(CONFINE_ID == 1000, "as in the two files");
    umask(022);
    if (mkdir("/etc", 0755) != 0 || mkdir(CONFINE_SCRATCH, 0755) != 0)
        return step_fail(confinement, "mkdir", "");
    return write_file(confinement, "/etc/passwd", "glovebox:x:1000:1000::" CONFINE_SCRATCH ":\n") &&
           write_file(confinement, "/etc/group", "glovebox:x:1000:\n") &&
           mount_scratch(confinement, TEMPLATE_SCRATCH_MB);
}

/* Attaching only after the pivot keeps every link in a path inside the new root. */
bool rootfs_enter(struct confinement *confinement)
{
    int trees[CONFINE_MAX_MOUNTS];
    size_t count = confinement->mount_count, staged = 0;
    for (size_t i = 0; i < count; i++) {
        const struct mount *mount = &confinement->mounts[i];
        char stage[32];
        bool is_staged = mount->kind == MOUNT_OPERATOR && confinement->settings.staged;
        if (is_staged)
            snprintf(stage, sizeof stage, LAUNCH_STAGE "/%zu", staged++);
        if (!copy_tree(confinement, is_staged ? stage : mount->path, mount, &trees[i]))
            return false;
    }
    if (!pivot_to_empty_root(confinement) || !furnish_root(confinement))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!attach_tree(confinement, trees[i], confinement->mounts[i].path))
            return false;

    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC};
    return mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof read_only) == 0 ||
           step_fail(confinement, "mount_setattr", "/");
}

bool rootfs_check_readable(struct confinement *confinement)
{
    for (size_t i = 0; i < confinement->settings.path_count; i++)
        if (access(confinement->settings.paths[i], R_OK) != 0)
            return step_fail(confinement, "read", confinement->settings.paths[i]);
    return true;
}

/* Paths that are shown beneath the scratch folder would be covered, so they move up into it. */
bool rootfs_mount_scratch(struct confinement *confinement)
{
    int trees[CONFINE_MAX_MOUNTS];
    size_t count = confinement->mount_count;
    for (size_t i = 0; i < count; i++) {
        const struct mount *mount = &confinement->mounts[i];
        trees[i] = -1;
        if (strncmp(mount->path, CONFINE_SCRATCH "/", sizeof CONFINE_SCRATCH) == 0 &&
            !copy_tree(confinement, mount->path, mount, &trees[i]))
            return false;
    }
    if (!mount_scratch(confinement, confinement->request.scratch_mb))
        return false;
    for (size_t i = 0; i < count; i++)
        if (trees[i] >= 0 && !attach_tree(confinement, trees[i], confinement->mounts[i].path))
            return false;
    return true;
}
