/* What a program sees of the host's files. All of it is read-only, at the host's own path. */
#include "confine/steps.h"

#include "build_config.h"

#include <errno.h>
#include <unistd.h>

/* Not all of /usr: images keep applications, and sometimes their secrets, there. */
static const struct mount table[] = {
    {"/usr/lib/" BUILD_MULTIARCH, MOUNT_OPTIONAL, "shared libraries"},
    {"/lib/" BUILD_MULTIARCH, MOUNT_OPTIONAL, "shared libraries, as the loader's cache names them"},
    {"/usr/lib64", MOUNT_OPTIONAL, "shared libraries"},
    {"/lib64", MOUNT_OPTIONAL, "shared libraries, as the loader's cache names them"},
    {BUILD_PYTHON_LIBDIR, MOUNT_OPTIONAL, "the interpreter's own shared libraries"},
    {BUILD_PYTHON_STDLIB, MOUNT_REQUIRED, "the standard library"},
    {"/etc/ld.so.cache", MOUNT_OPTIONAL, "finds shared libraries"},
    {"/usr/lib/locale", MOUNT_OPTIONAL, "locales"},
    {"/usr/share/zoneinfo", MOUNT_OPTIONAL, "time zones"},
    {"/dev/null", MOUNT_DEVICE, "discards"},
    {"/dev/urandom", MOUNT_DEVICE, "random bytes"},
    {"/etc/alternatives", MOUNT_FOR_PACKAGES, "Debian's BLAS resolves through these links"},
    {"/etc/matplotlibrc", MOUNT_FOR_PACKAGES, "Debian's matplotlib keeps its defaults here"},
    {"/usr/share/matplotlib", MOUNT_FOR_PACKAGES, "Debian's matplotlib keeps its data here"},
    {"/usr/share/fonts", MOUNT_FOR_PACKAGES, "fonts for plots"},
};
_Static_assert(COUNT_OF(table) + LAUNCH_MAX_PATHS <= CONFINE_MAX_MOUNTS, "every mount has a place");

static bool is_chosen(const struct confinement *confinement, const char *path)
{
    for (size_t i = 0; i < confinement->mount_count; i++)
        if (strcmp(confinement->mounts[i].path, path) == 0)
            return true;
    return false;
}

bool mounts_choose(struct confinement *confinement)
{
    const struct settings *settings = &confinement->settings;
    for (const struct mount *row = table; row < table + COUNT_OF(table); row++) {
        if ((row->kind == MOUNT_FOR_PACKAGES && !settings->has_packages) ||
            is_chosen(confinement, row->path))
            continue;
        if (access(row->path, F_OK) == 0)
            confinement->mounts[confinement->mount_count++] = *row;
        else if (row->kind == MOUNT_REQUIRED || row->kind == MOUNT_DEVICE || errno != ENOENT)
            return step_fail(confinement, "access", row->path);
    }
    for (size_t i = 0; i < settings->path_count; i++) {
        if (!settings->staged && access(settings->paths[i], F_OK) != 0)
            return step_fail(confinement, "access", settings->paths[i]);
        confinement->mounts[confinement->mount_count++] =
            (struct mount){settings->paths[i], MOUNT_OPERATOR, "--packages or --read-only"};
    }
    return true;
}
