#include "broker/spawn.h"

#include "broker/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXECUTOR_NAME "glovebox-executor"

/* Root's umask may have closed the file to the user that we are about to become. */
static int make_public(int file)
{
    struct stat status;
    if (geteuid() != 0 || fstat(file, &status) != 0 || (status.st_mode & 05) == 05)
        return file;
    int copy = memfd_create(EXECUTOR_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (sendfile(copy, file, NULL, (size_t)status.st_size) != status.st_size ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0) {
        close(copy);
        return file;
    }
    close(file);
    return copy;
}

bool spawn_prepare(struct spawn *spawn, const struct config *config, const char *mode)
{
    char path[PATH_MAX + sizeof EXECUTOR_NAME] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX - 1) < 0 || !strrchr(path, '/'))
        return log_line("sandbox unavailable: /proc/self/exe: %s; mount /proc", strerror(errno));
    memcpy(strrchr(path, '/') + 1, EXECUTOR_NAME, sizeof EXECUTOR_NAME);

    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return log_line("sandbox unavailable: %s: %s; install it beside glovebox", path,
                        strerror(errno));
    file = make_public(file);
    *spawn = (struct spawn){fcntl(file, F_DUPFD_CLOEXEC, LAUNCH_FD + 1), {EXECUTOR_NAME, mode}, 2};
    close(file);
    for (size_t i = 0; i < config->setting_count; i++)
        spawn_add_setting(spawn, config->settings[i]);
    return spawn->binary >= 0 || log_line("sandbox unavailable: %s: %s", path, strerror(errno));
}

void spawn_add_setting(struct spawn *spawn, const char *setting)
{
    spawn->arguments[spawn->count++] = setting;
}

void spawn_exec(const struct spawn *spawn)
{
    char *no_environment[] = {NULL};
    fexecve(spawn->binary, (char *const *)spawn->arguments, no_environment);
}

/* Until its first step, the template's stderr is the control socket, so we hear the loader. */
static _Noreturn void become_template(const struct spawn *spawn, int control)
{
    if (dup2(control, STDERR_FILENO) >= 0 && dup2(STDERR_FILENO, LAUNCH_FD) >= 0)
        spawn_exec(spawn);
    dprintf(control, "start " EXECUTOR_NAME ": %s. Let the broker's user execute it.",
            strerror(errno));
    _exit(1);
}

pid_t spawn_template(const struct spawn *spawn, int *control)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0)
        become_template(spawn, ends[1]);
    int error = errno;
    close(ends[1]);
    *control = ends[0];
    errno = error;
    return pid;
}
