/* glovebox-executor. Only the broker starts it, with settings as key=value arguments. */
#include "executor/show.h"
#include "executor/template.h"

#include <stdio.h>
#include <stdlib.h>

static const char *value_of(const char *argument, const char *key)
{
    size_t size = strlen(key);
    return strncmp(argument, key, size) == 0 && argument[size] == '=' ? argument + size + 1 : NULL;
}

static void read_count(const char *argument, const char *key, uint64_t *count)
{
    const char *value = value_of(argument, key);
    if (value)
        *count = strtoull(value, NULL, 10);
}

/* The engine reads the other keys. */
static void read_setting(struct confinement *confinement, const char *argument)
{
    struct settings *settings = &confinement->settings;
    const char *packages = value_of(argument, "packages");
    const char *path = packages ? packages : value_of(argument, "read-only");
    if (path && settings->path_count < LAUNCH_MAX_PATHS)
        settings->paths[settings->path_count++] = path;
    settings->has_packages |= packages != NULL;
    settings->staged |= strcmp(argument, "staged=1") == 0;
    settings->denylist |= strcmp(argument, "syscalls=denylist") == 0;
    settings->no_landlock |= strcmp(argument, "no-landlock=1") == 0;

    /* For the policy alone: a template is told its limits with each request. */
    read_count(argument, "address_space_mb", &confinement->request.address_space_mb);
    read_count(argument, "scratch_mb", &confinement->request.scratch_mb);
    read_count(argument, "max_threads", &confinement->request.max_threads);
}

int main(int count, char **arguments)
{
    static struct confinement confinement;
    for (int i = 2; i < count; i++)
        read_setting(&confinement, arguments[i]);
    if (count > 1 && strcmp(arguments[1], "template") == 0)
        template_serve(&confinement, arguments + 2);
    if (count > 1 && strcmp(arguments[1], "policy") == 0)
        return show_policy(&confinement, arguments + 2);
    fputs("glovebox-executor: only glovebox starts this program; see glovebox --help\n", stderr);
    return 2;
}
