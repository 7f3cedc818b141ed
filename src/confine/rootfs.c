/* Builds the read-only root in the template, and the private scratch folder in each executor. */
#include "confine/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/mount.h> /* not <sys/mount.h>, which has the new mount API only from glibc 2.36 */
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TEMPLATE_SCRATCH_MB = 16, /* for the engine, and preloaded modules' caches */
    INODES_PER_MB = 128,
    RECURSIVE = 0x8000, /* AT_RECURSIVE */
    DETACH = 2,         /* MNT_DETACH */
};

bool rootfs_copy_tree(const char *path, int *tree, struct fault *fault)
{
    *tree = (int)syscall(__NR_open_tree, AT_FDCWD, path, OPEN_TREE_CLONE | RECURSIVE);
    return *tree >= 0 || fault_host(fault, "open_tree %s: %m", path);
}

MUST_USE static bool make_mount_point(const char *path, bool is_folder)
{
    char prefix[PATH_MAX];
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        snprintf(prefix, sizeof prefix, "%.*s", (int)(slash - path), path);
        if (mkdir(prefix, 0755) != 0 && errno != EEXIST)
            return false;
    }
    int made = is_folder ? mkdir(path, 0755) : open(path, O_CREAT | O_EXCL, 0444);
    return made < 0 ? errno == EEXIST : is_folder || close(made) == 0;
}

bool rootfs_attach_tree(int tree, const char *path, struct fault *fault)
{
    struct stat status;
    if (fstat(tree, &status) != 0 || !make_mount_point(path, S_ISDIR(status.st_mode)))
        return fault_host(fault, "make mount point %s: %m", path);
    return (syscall(__NR_move_mount, tree, "", AT_FDCWD, path,
                    MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_SYMLINKS) == 0 &&
            close(tree) == 0) ||
           fault_host(fault, "move_mount %s: %m", path);
}

bool rootfs_write(int folder, const char *path, int flags, struct span bytes, struct fault *fault)
{
    int fd = openat(folder, path, O_WRONLY | O_CLOEXEC | flags, 0444);
    if (fd < 0)
        return fault_host(fault, "open %s: %m", path);
    errno = ENOSPC;
    return (write(fd, bytes.bytes, bytes.size) == (ssize_t)bytes.size && close(fd) == 0) ||
           fault_host(fault, "write %s: %m", path);
}

MUST_USE static bool make_read_only(int tree, const char *path, struct fault *fault)
{
    struct stat status;
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    if (fstat(tree, &status) != 0)
        return fault_host(fault, "stat %s: %m", path);
    attributes.attr_set |= S_ISCHR(status.st_mode) ? MOUNT_ATTR_NOEXEC : MOUNT_ATTR_NODEV;
    return syscall(__NR_mount_setattr, tree, "", AT_EMPTY_PATH | RECURSIVE, &attributes,
                   sizeof attributes) == 0 ||
           fault_host(fault, "mount_setattr %s: %m", path);
}

/* Mounts an empty tmpfs, and makes it the working folder. */
MUST_USE static bool enter_tmpfs(const char *path, unsigned long flags, uint64_t size_mb, int mode,
                                 struct fault *fault)
{
    char options[96];
    snprintf(options, sizeof options, "size=%" PRIu64 "m,nr_inodes=%" PRIu64 ",mode=%o", size_mb,
             size_mb * INODES_PER_MB, mode);
    return (syscall(SYS_mount, "tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV | flags, options) ==
                0 &&
            chdir(path) == 0) ||
           fault_host(fault, "mount %s: %m", path);
}

/* /proc is the one folder that is sure to exist, and we have our copy of it. */
MUST_USE static bool pivot_to_empty_root(struct confinement *confinement, struct fault *fault)
{
    if (!enter_tmpfs("/proc", MS_NOEXEC, TEMPLATE_SCRATCH_MB, 0755, fault))
        return false;
    /* With "." twice the old root lands on top of the new one, from where it can be detached. */
    if (syscall(SYS_pivot_root, ".", ".") != 0) {
        if (errno == EINVAL)
            snprintf(confinement->hint, sizeof confinement->hint,
                     "The root is an initramfs or a chroot. Fix: make it a mounted filesystem.");
        return fault_host(fault, "pivot_root: %m");
    }
    return (syscall(SYS_umount2, ".", DETACH) == 0 && chdir("/") == 0) ||
           fault_host(fault, "umount2 the old root: %m");
}

/* The user has a name and a home, for getpass and pathlib. Python loads our module from there. */
MUST_USE static bool furnish_root(struct fault *fault)
{
    _Static_assert(CONFINE_ID == 1000, "as in the two files");
    umask(022);
    if (mkdir("/etc", 0755) != 0 || mkdir(CONFINE_SCRATCH, 0755) != 0)
        return fault_host(fault, "mkdir: %m");
    return rootfs_write(AT_FDCWD, "/etc/passwd", O_CREAT,
                        SPAN("glovebox:x:1000:1000::" CONFINE_SCRATCH ":\n"), fault) &&
           rootfs_write(AT_FDCWD, "/etc/group", O_CREAT, SPAN("glovebox:x:1000:\n"), fault) &&
           enter_tmpfs(CONFINE_SCRATCH, 0, TEMPLATE_SCRATCH_MB, 0700, fault);
}

/* Trees are -1 for the mounts that were not copied. */
MUST_USE static bool attach_trees(const struct confinement *confinement, const int *trees,
                                  struct fault *fault)
{
    struct mount mount;
    for (size_t at = 0; mounts_next(confinement, &at, &mount); trees++)
        if (*trees >= 0 && !rootfs_attach_tree(*trees, mount.path, fault))
            return false;
    return true;
}

/* Attaching only after the pivot keeps every link in a path inside the new root. */
bool rootfs_enter(struct confinement *confinement, struct fault *fault)
{
    int trees[CONFINE_MAX_MOUNTS] = {0}, *tree = trees;
    struct mount mount;
    for (size_t at = 0; mounts_next(confinement, &at, &mount); tree++) {
        *tree = -1;
        if (*mount.source && (!rootfs_copy_tree(mount.source, tree, fault) ||
                              !make_read_only(*tree, mount.path, fault)))
            return false;
    }
    if (!pivot_to_empty_root(confinement, fault) || !furnish_root(fault) ||
        !attach_trees(confinement, trees, fault))
        return false;
    if (syscall(SYS_mount, "tmpfs", confinement->hidden, "tmpfs", MS_RDONLY, "mode=555") != 0 &&
        errno != ENOENT)
        return fault_host(fault, "hide %s: %m", confinement->hidden);
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    return syscall(__NR_mount_setattr, AT_FDCWD, "/", 0, &read_only, sizeof read_only) == 0 ||
           fault_host(fault, "mount_setattr /: %m");
}

bool rootfs_check_readable(struct confinement *confinement, struct fault *fault)
{
    struct mount mount;
    for (size_t at = 0; mounts_next(confinement, &at, &mount);)
        if (mount.reason[0] == '-' && access(mount.path, R_OK) != 0) /* one that a flag named */
            return fault_host(fault, "read %s: %m", mount.path);
    return true;
}

/* Paths that are shown beneath the scratch folder would be covered, so they move up into it. */
bool rootfs_mount_scratch(struct confinement *confinement, struct fault *fault)
{
    int trees[CONFINE_MAX_MOUNTS] = {0}, *tree = trees;
    struct mount mount;
    for (size_t at = 0; mounts_next(confinement, &at, &mount); tree++) {
        *tree = -1;
        if (*mount.source &&
            strncmp(mount.path, CONFINE_SCRATCH "/", sizeof CONFINE_SCRATCH) == 0 &&
            !rootfs_copy_tree(mount.path, tree, fault))
            return false;
    }
    return enter_tmpfs(CONFINE_SCRATCH, MS_NOEXEC, confinement->request.scratch_mb, 0700, fault) &&
           attach_trees(confinement, trees, fault);
}
