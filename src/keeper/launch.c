/* Decides what a program is shown: the system's libraries, one interpreter and the operator's
 * paths. */
#include "keeper/keeper.h"

#include "build_config.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_within(const char *path, const char *folder)
{
    size_t size = strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '\0' || path[size] == '/');
}

/*
 * A path is shown under the name that it was given, if that is absolute and plain. With a key, the
 * engine is told that name. Only a folder can hold packages.
 */
MUST_USE static bool show(struct launch *launch, const char *flag, const char *given,
                          const char *key, struct fault *fault)
{
    char real[PATH_MAX];
    struct stat status;
    if (!realpath(given, real) || stat(real, &status) != 0)
        return fault_usage(fault, "%s %s: %m", flag, given);
    bool may_be_file = !key || strcmp(key, "packages") != 0;
    if (!S_ISDIR(status.st_mode) && !(S_ISREG(status.st_mode) && may_be_file))
        return fault_usage(fault, "%s %s: not a folder%s", flag, given,
                           may_be_file ? " or a plain file" : "");
    if (strcmp(real, "/") == 0 || strcmp(real, "/tmp") == 0 || strcmp(real, "/dev") == 0 ||
        is_within(real, "/proc") || is_within(real, "/sys"))
        return fault_usage(fault, "%s %s: /, /tmp, /dev, /proc and /sys can't be shown", flag,
                           given);
    bool is_plain = given[0] == '/' && !strstr(given, "/./") && !strstr(given, "/..") &&
                    !strstr(given, "//") && !strchr("/.", given[strlen(given) - 1]) &&
                    !is_within(given, "/proc");
    struct mount mount = {is_plain ? given : real, real, flag};
    return mounts_add(&launch->confinement, mount, fault) &&
           (!key || python_add(launch, fault, "%s=%s", key, mount.path));
}

/* A venv's interpreter is a link to its base, or else a copy, and then pyvenv.cfg names the base.
 */
static void find_base(const char *python, char venv[PATH_MAX], char base[PATH_MAX])
{
    char path[PATH_MAX + 32], line[PATH_MAX];
    snprintf(line, sizeof line, "%s", python);
    snprintf(path, sizeof path, "%s/..", dirname(line));
    FILE *file = NULL;
    if (realpath(path, venv)) {
        snprintf(path, sizeof path, "%s/pyvenv.cfg", venv);
        file = fopen(path, "re");
    }
    while (file && is_within(base, venv) && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\r\n")] = '\0';
        const char *value = strstr(line, "executable = ");
        if (value && realpath(strchr(value, '=') + 2, path))
            snprintf(base, PATH_MAX, "%.*s", PATH_MAX - 1, path);
    }
    if (file)
        fclose(file);
    else
        venv[0] = '\0';
}

/* CPython installs itself as PREFIX/bin/python3.N and PREFIX/lib/python3.N, or lib64. */
MUST_USE static bool show_base(struct launch *launch, const char *base, struct fault *fault)
{
    static const char *const folders[] = {"lib64", "lib"};
    char prefix[PATH_MAX], path[2 * PATH_MAX];
    snprintf(prefix, sizeof prefix, "%s", base);
    dirname(dirname(prefix));
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        snprintf(path, sizeof path, "%s/%s%s/os.py", prefix, folders[i], strrchr(base, '/'));
        if (access(path, F_OK) != 0)
            continue;
        if (!show(launch, "--python", base, NULL, fault) ||
            !show(launch, "--python", dirname(path), NULL, fault))
            return false;
        /* Its own shared libraries. On most hosts /usr/lib has none, but much else. */
        bool is_system = strcmp(prefix, "/usr") == 0 && access("/usr/lib/libc.so.6", F_OK) != 0;
        return is_system || show(launch, "--python", dirname(path), NULL, fault);
    }
    return fault_usage(fault,
                       "--python %s: it has no standard library at %s. Name a CPython itself, "
                       "not a script or a shim: python3 -c 'import sys; print(sys.executable)'",
                       base, dirname(path));
}

/* The engine lists the interpreter's package folders, and what their editable installs lead to. */
MUST_USE static bool show_packages(struct launch *launch, const char *venv, struct fault *fault)
{
    /* The survey may look into all of a venv. Programs see only what it lists. */
    struct buffer answer = {0};
    size_t mounts_size = launch->confinement.mounts_size;
    bool is_shown =
        (!*venv || (python_add(launch, fault, "venv=%s", venv) &&
                    mounts_add(&launch->confinement, (struct mount){venv, venv, ""}, fault))) &&
        python_ask(launch, "survey", &answer, fault);
    launch->confinement.mounts_size = mounts_size;
    for (struct cursor list = cursor_over(buffer_span(&answer));
         is_shown && cursor_left(&list) > 0;) {
        int kind = cursor_next(&list);
        const char *path = (const char *)cursor_take_until(&list, '\0').bytes;
        if (!cursor_accept(&list, '\0'))
            is_shown =
                fault_usage(fault, "--python %s: it is not a CPython", launch->settings->python);
        else if (access(path, F_OK) == 0)
            is_shown = show(launch, "--python", path, kind == 'P' ? "packages" : NULL, fault);
    }
    buffer_free(&answer);
    return is_shown;
}

MUST_USE static bool show_python(struct launch *launch, struct fault *fault)
{
    const char *given = launch->settings->python, *python = given ? given : BUILD_PYTHON;
    char venv[PATH_MAX], base[PATH_MAX];
    if (!realpath(python, base))
        return fault_set(fault, given ? RPC_INVALID_PARAMS : RPC_UNAVAILABLE,
                         "--python %s: %m; give the path of a CPython 3.11 or later", python);
    find_base(python, venv, base);
    return python_begin(launch, base, fault) && show_base(launch, base, fault) &&
           (!given || show_packages(launch, venv, fault));
}

MUST_USE static bool tell_engine(struct launch *launch, const char *key, const struct words *words,
                                 struct fault *fault)
{
    for (size_t i = 0; i < words->count; i++)
        if (!python_add(launch, fault, "%s=%s", key, words->of[i]))
            return false;
    return true;
}

bool launch_prepare(struct launch *launch, struct fault *fault)
{
    const struct settings *settings = launch->settings;
    struct confinement *confinement = &launch->confinement;
    confinement->denylist = strcmp(settings->syscalls, "denylist") == 0;
    confinement->no_landlock = settings->no_landlock;
    confinement->most =
        settings_launch_request(settings, &settings->limits, settings->max_sessions > 0);
    bool is_done =
        privilege_choose_user(launch, fault) &&
        mounts_add_system(confinement, settings->packages.count > 0 || settings->python, fault) &&
        show_python(launch, fault);
    for (size_t i = 0; is_done && i < settings->packages.count; i++)
        is_done = show(launch, "--packages", settings->packages.of[i], "packages", fault);
    for (size_t i = 0; is_done && i < settings->read_only.count; i++)
        is_done = show(launch, "--read-only", settings->read_only.of[i], "read-only", fault);
    return is_done && tell_engine(launch, "allow", &settings->allow, fault) &&
           tell_engine(launch, "preload", &settings->preload, fault) &&
           (!settings->unrestricted || python_add(launch, fault, "unrestricted=1")) &&
           (settings->template_runs == 1 || python_add(launch, fault, "common=1"));
}
