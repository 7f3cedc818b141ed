#include "broker/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STATUS_SIZE = 16384
};

static bool read_status(int fd, char status[STATUS_SIZE])
{
    ssize_t size = pread(fd, status, STATUS_SIZE - 1, 0);
    status[size > 0 ? size : 0] = '\0';
    return size > 0;
}

/* A key begins with a line feed. The program picks its own name, but the kernel escapes those. */
static uint64_t status_number(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

/* Only we reap, so a pid whose parent we are can't have been reused. */
bool child_adopt(struct child *child, pid_t pid)
{
    char path[32], status[STATUS_SIZE];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    *child =
        (struct child){.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0), .status_fd = -1};
    if (child->pidfd >= 0)
        child->status_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (child->status_fd >= 0 && read_status(child->status_fd, status)) {
        errno = ECHILD;
        if (status_number(status, "\nPPid:") == (uint64_t)getpid() &&
            (errno = clock_getcpuclockid(pid, &child->cpu_clock)) == 0)
            return true;
    }
    int error = errno;
    close(child->pidfd);
    close(child->status_fd);
    child->pid = 0;
    errno = error;
    return false;
}

void child_signal(const struct child *child, int number)
{
    if (child->pid != 0)
        syscall(SYS_pidfd_send_signal, child->pidfd, number, NULL, 0);
}

static void raise_to(uint64_t *figure, uint64_t value)
{
    if (value > *figure)
        *figure = value;
}

uint64_t child_cpu_ms(const struct child *child)
{
    struct timespec cpu;
    if (child->pid == 0 || clock_gettime(child->cpu_clock, &cpu) != 0)
        return 0;
    return (uint64_t)cpu.tv_sec * 1000 + (uint64_t)cpu.tv_nsec / 1000000;
}

bool child_measure(const struct child *child, struct usage *usage)
{
    char status[STATUS_SIZE];
    raise_to(&usage->cpu_ms, child_cpu_ms(child));
    if (child->pid == 0 || !read_status(child->status_fd, status) || !strstr(status, "\nVmSwap:"))
        return false;
    /* Sparse mappings cost page tables, and paging out moves memory to swap. Both count. */
    raise_to(&usage->max_rss_kb, status_number(status, "\nVmHWM:"));
    raise_to(&usage->max_rss_kb, status_number(status, "\nVmRSS:") +
                                     status_number(status, "\nVmPTE:") +
                                     status_number(status, "\nVmSwap:"));
    return true;
}

void child_account(const struct rusage *final, struct usage *usage)
{
    uint64_t seconds = (uint64_t)(final->ru_utime.tv_sec + final->ru_stime.tv_sec);
    uint64_t microseconds = (uint64_t)(final->ru_utime.tv_usec + final->ru_stime.tv_usec);
    raise_to(&usage->cpu_ms, seconds * 1000 + microseconds / 1000);
    raise_to(&usage->max_rss_kb, (uint64_t) final->ru_maxrss);
}

void child_kill(struct child *child)
{
    if (child->pid == 0)
        return;
    child_signal(child, SIGKILL);
    close(child->pidfd);
    close(child->status_fd);
    child->pid = 0;
}
