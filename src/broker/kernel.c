/* src/policy/broker.c allows these calls and no others. */
#include "broker/kernel.h"

#include <errno.h>
#include <malloc.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define BY_PIDFD 3 /* P_PIDFD, which glibc has only from 2.36 */

static uint64_t read_clock_ms(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
}

uint64_t kernel_now_ms(void)
{
    return read_clock_ms(CLOCK_MONOTONIC);
}

struct timespec kernel_time_of_day(void)
{
    struct timespec time = {0};
    clock_gettime(CLOCK_REALTIME, &time);
    return time;
}

int kernel_wait(int epoll, struct epoll_event *events, int capacity, int timeout_ms)
{
    return epoll_wait(epoll, events, capacity, timeout_ms);
}

bool kernel_watch(int epoll, int operation, int fd, struct epoll_event event)
{
    return epoll_ctl(epoll, operation, fd, &event) == 0;
}

ssize_t kernel_read(int fd, void *bytes, size_t capacity)
{
    return read(fd, bytes, capacity);
}

ssize_t kernel_read_from_start(int fd, void *bytes, size_t capacity)
{
    return pread(fd, bytes, capacity, 0);
}

ssize_t kernel_write(int fd, struct span bytes)
{
    return write(fd, bytes.bytes, bytes.size);
}

ssize_t kernel_receive(int fd, void *bytes, size_t capacity, int fds[LAUNCH_DESCRIPTORS])
{
    _Alignas(struct cmsghdr) char space[CMSG_LEN(LAUNCH_DESCRIPTORS * sizeof *fds)];
    struct iovec part = {bytes, capacity};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
    ssize_t size = recvmsg(fd, &message, MSG_DONTWAIT);
    const struct cmsghdr *rights = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    memset(fds, -1, LAUNCH_DESCRIPTORS * sizeof *fds);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
    return size;
}

int kernel_accept(int listener, struct sockaddr_storage *address)
{
    return accept4(listener, (struct sockaddr *)address, &(socklen_t){sizeof *address},
                   SOCK_NONBLOCK);
}

void kernel_end_output(int socket)
{
    shutdown(socket, SHUT_WR);
}

void kernel_set_blocking(int fd)
{
    ioctl(fd, FIONBIO, &(int){0});
}

void kernel_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* A socket, such as the journal's, is shared with others, and so is left in blocking mode. */
void kernel_log(struct span line)
{
    if (send(STDERR_FILENO, line.bytes, line.size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
        errno == ENOTSOCK)
        (void)!write(STDERR_FILENO, line.bytes, line.size);
}

/* glibc's own fstat is newfstatat, which would let a broker look at any path. */
bool kernel_is_linked(int fd)
{
    struct stat status;
    return syscall(SYS_fstat, fd, &status) == 0 && status.st_nlink > 0;
}

enum kernel_child kernel_check_child(int pidfd)
{
    siginfo_t state = {0};
    if (waitid((idtype_t)BY_PIDFD, (id_t)pidfd, &state, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) !=
        0)
        return KERNEL_STRANGER;
    return state.si_code == CLD_STOPPED ? KERNEL_STOPPED_CHILD : KERNEL_CHILD;
}

void kernel_signal(int pidfd, int signal)
{
    syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0L);
}

/* The id that clock_getcpuclockid gives, without its system call. */
uint64_t kernel_cpu_ms(pid_t pid)
{
    return read_clock_ms((clockid_t)(~(unsigned)pid << 3 | 2));
}

pid_t kernel_reap(int *status, struct rusage *usage)
{
    return wait4(-1, status, WNOHANG, usage);
}

void kernel_trim_heap(void)
{
    malloc_trim(0);
}
