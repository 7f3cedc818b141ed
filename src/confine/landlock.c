/* Repeats what the mounts allow, and on newer kernels what the network and PID namespaces do. */
#include "confine/steps.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* As in newer headers than Debian 12's. An older kernel accepts it while the new fields are 0. */
struct ruleset {
    uint64_t files, network, scopes;
};

enum {
    FILE_REFER = 1 << 13, /* moving between folders */
    FILE_TRUNCATE = 1 << 14,
    READ_FILE = LANDLOCK_ACCESS_FS_READ_FILE,
    WRITE_FILE = LANDLOCK_ACCESS_FS_WRITE_FILE | FILE_TRUNCATE,
    READ_FOLDER = READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    /* Nowhere is there a right to execute a file, or to make a device or a socket. */
    SCRATCH = READ_FOLDER | WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
              LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
              LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_FIFO |
              LANDLOCK_ACCESS_FS_MAKE_SYM | FILE_REFER,
};

/* By ABI version, everything that it can forbid. */
static const struct ruleset handled[] = {
    [1] = {0x1fff, 0, 0}, /* reading, writing, executing, making and removing */
    [2] = {0x3fff, 0, 0}, /* and moving between folders */
    [3] = {0x7fff, 0, 0}, /* and truncating */
    [4] = {0x7fff, 3, 0}, /* and TCP bind and connect */
    [5] = {0xffff, 3, 0}, /* and ioctl on devices */
    [6] = {0xffff, 3, 3}, /* and abstract sockets and signals that lead outside */
};

static bool allow(struct confinement *confinement, int ruleset, const char *path, uint64_t access)
{
    struct stat status;
    struct landlock_path_beneath_attr rule = {access, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0 || fstat(rule.parent_fd, &status) != 0)
        return step_fail(confinement, "open", path);
    if (!S_ISDIR(status.st_mode))
        rule.allowed_access &= READ_FILE | WRITE_FILE;
    return (syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 &&
            close(rule.parent_fd) == 0) ||
           step_fail(confinement, "landlock_add_rule", path);
}

static bool allow_paths(struct confinement *confinement, int ruleset, uint64_t known)
{
    for (size_t i = 0; i < confinement->mount_count; i++) {
        const struct mount *mount = &confinement->mounts[i];
        uint64_t access =
            strcmp(mount->path, "/dev/null") == 0 ? READ_FILE | WRITE_FILE : READ_FOLDER;
        if (!allow(confinement, ruleset, mount->path, access & known))
            return false;
    }
    return allow(confinement, ruleset, "/etc/passwd", READ_FILE) &&
           allow(confinement, ruleset, "/etc/group", READ_FILE) &&
           allow(confinement, ruleset, ".", SCRATCH & known);
}

bool landlock_apply(struct confinement *confinement)
{
    if (confinement->settings.no_landlock)
        return true;
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version < 1)
        return step_fail(confinement, "landlock_create_ruleset", "");
    size_t newest = COUNT_OF(handled) - 1;
    const struct ruleset *rights = &handled[(size_t)version < newest ? (size_t)version : newest];

    int ruleset = (int)syscall(SYS_landlock_create_ruleset, rights, sizeof *rights, 0);
    if (ruleset < 0)
        return step_fail(confinement, "landlock_create_ruleset", "");
    return allow_paths(confinement, ruleset, rights->files) &&
           ((syscall(SYS_landlock_restrict_self, ruleset, 0) == 0 && close(ruleset) == 0) ||
            step_fail(confinement, "landlock_restrict_self", ""));
}
