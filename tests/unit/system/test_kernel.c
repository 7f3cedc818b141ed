/* src/broker/kernel.c against the real kernel. */
#include "../support.h"

#include "broker/kernel.h"
#include "broker/log.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static void make_pair(int type, int ends[2])
{
    assert_int_equal(socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends), 0);
}

static void close_pair(int ends[2])
{
    kernel_close(&ends[0]);
    kernel_close(&ends[1]);
}

static uint64_t read_ms(clockid_t clock)
{
    struct timespec time;
    assert_int_equal(clock_gettime(clock, &time), 0);
    return (uint64_t)(time.tv_sec * 1000 + time.tv_nsec / 1000000);
}

TEST(the_clocks_are_the_kernels)
{
    uint64_t before = read_ms(CLOCK_MONOTONIC), now = kernel_now_ms();
    assert_in_range(now, before, read_ms(CLOCK_MONOTONIC));
    before = read_ms(CLOCK_PROCESS_CPUTIME_ID), now = kernel_cpu_ms(getpid());
    assert_in_range(now, before, read_ms(CLOCK_PROCESS_CPUTIME_ID));
    before = read_ms(CLOCK_REALTIME), now = (uint64_t)kernel_time_of_day().tv_sec;
    assert_in_range(now, before / 1000, read_ms(CLOCK_REALTIME) / 1000);
}

/* While `is_stopped`, every clock shows `time`. */
static struct {
    bool is_stopped;
    struct timespec time;
    clockid_t last_read;
} clocks;

int real_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__real_clock_gettime");
int stopped_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__wrap_clock_gettime");

int stopped_clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!clocks.is_stopped)
        return real_clock_gettime(clock, time);
    clocks.last_read = clock;
    *time = clocks.time;
    return 0;
}

TEST(cpu_time_is_read_from_the_clock_that_libc_names_and_rounded_down)
{
    clockid_t clock;
    assert_int_equal(clock_getcpuclockid(getpid(), &clock), 0);
    for (long early = 0; early < 2; early++) {
        clocks.time = (struct timespec){2, 999000000 - early};
        clocks.is_stopped = true;
        uint64_t used_ms = kernel_cpu_ms(getpid());
        clocks.is_stopped = false;
        assert_int_equal(used_ms, 2999 - early);
        assert_int_equal(clocks.last_read, clock);
    }
}

TEST(a_descriptor_gets_its_blocking_mode_back)
{
    int ends[2];
    make_pair(SOCK_STREAM, ends);
    kernel_set_blocking(ends[0]);
    assert_false(fcntl(ends[0], F_GETFL) & O_NONBLOCK);
    close_pair(ends);
}

TEST(bytes_cross_and_wake_epoll)
{
    int ends[2], epoll = epoll_create1(0);
    struct epoll_event event = {EPOLLIN, {.u32 = 5}};
    char bytes[4];
    make_pair(SOCK_STREAM, ends);
    assert_true(kernel_watch(epoll, EPOLL_CTL_ADD, ends[0], event));
    assert_false(kernel_watch(epoll, EPOLL_CTL_ADD, ends[0], event));
    assert_int_equal(kernel_wait(epoll, &event, 1, 0), 0);
    assert_int_equal(kernel_write(ends[1], SPAN("ab")), 2);
    kernel_end_output(ends[1]);
    assert_int_equal(kernel_wait(epoll, &event, 1, 0), 1);
    assert_int_equal(kernel_read(ends[0], bytes, sizeof bytes), 2);
    assert_int_equal(kernel_read(ends[0], bytes, sizeof bytes), 0);
    close_pair(ends);
    kernel_close(&epoll);
}

TEST(closing_takes_any_descriptor_and_leaves_minus_one)
{
    int saved = dup(0), fd = 0;
    kernel_close(&fd);
    assert_int_equal(fd, -1);
    assert_int_equal(fcntl(0, F_GETFD), -1);
    errno = 0;
    kernel_close(&fd);
    assert_int_equal(errno, 0);
    assert_int_equal(dup2(saved, 0), 0);
    close(saved);
}

TEST(a_file_is_read_from_its_start_and_linked_until_it_is_deleted)
{
    char path[] = "/tmp/glovebox-test-XXXXXX", bytes[4] = "";
    int fd = mkstemp(path);
    bool was_linked = kernel_is_linked(fd);
    assert_int_equal(unlink(path), 0);
    assert_true(was_linked && !kernel_is_linked(fd));
    assert_int_equal(kernel_write(fd, SPAN("ab")), 2);
    assert_int_equal(kernel_read_from_start(fd, bytes, sizeof bytes), 2);
    close(fd);
    assert_false(kernel_is_linked(fd));
}

TEST(a_packet_brings_at_most_three_descriptors)
{
    int ends[2], fds[LAUNCH_DESCRIPTORS];
    make_pair(SOCK_SEQPACKET, ends);
    for (size_t count = 0; count <= 4; count++) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(4 * sizeof(int))] = {
            0}; /* four times stdin */
        *(struct cmsghdr *)control =
            (struct cmsghdr){CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        char bytes[4] = "abc";
        struct msghdr packet = {.msg_iov = &(struct iovec){bytes, count % 2},
                                .msg_iovlen = 1,
                                .msg_control = control,
                                .msg_controllen = CMSG_SPACE(count * sizeof(int))};
        assert_int_equal(sendmsg(ends[1], &packet, 0), count % 2);
        assert_int_equal(kernel_receive(ends[0], bytes, sizeof bytes, fds), count % 2);
        for (size_t i = 0; i < LAUNCH_DESCRIPTORS; i++)
            assert_true(i < count ? fds[i] > ends[1] && close(fds[i]) == 0 : fds[i] == -1);
    }
    assert_int_equal(setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)), 0);
    assert_int_equal(kernel_write(ends[1], SPAN("a")), 1);
    for (int size = 1; size >= -1; size -= 2) { /* credentials, and then nothing at all */
        fds[0] = 0;
        assert_int_equal(kernel_receive(ends[0], &(char){0}, 1, fds), size);
        assert_int_equal(fds[0], -1);
    }
    close_pair(ends);
}

TEST(an_accepted_socket_never_blocks)
{
    int ends[] = {socket(AF_UNIX, SOCK_STREAM, 0), socket(AF_UNIX, SOCK_STREAM, 0)};
    struct sockaddr_storage address = {AF_UNIX};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    assert_int_equal(bind(ends[0], name, sizeof(sa_family_t)), 0); /* the kernel picks a name */
    assert_true(listen(ends[0], 1) == 0 && getsockname(ends[0], name, &size) == 0);
    assert_int_equal(connect(ends[1], name, size), 0);
    int fd = kernel_accept(ends[0], &address);
    assert_true(fd >= 0 && (fcntl(fd, F_GETFL) & O_NONBLOCK));
    close(fd);
    close_pair(ends);
}

TEST(a_child_is_known_by_its_pidfd_until_it_is_reaped)
{
    int status;
    struct rusage usage;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        _exit((int)sleep(10));
    }
    assert_int_equal(setpgid(pid, pid), 0); /* as a template's and an executor's is its own */
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    assert_int_equal(kernel_check_child(pidfd), KERNEL_CHILD);
    assert_int_equal(kernel_reap(&status, &usage), 0);
    kernel_signal(pidfd, SIGSTOP);
    siginfo_t change;
    assert_int_equal(waitid(P_PID, (id_t)pid, &change, WSTOPPED | WEXITED | WNOWAIT), 0);
    for (int i = 0; i < 2; i++)
        assert_int_equal(kernel_check_child(pidfd), KERNEL_STOPPED_CHILD);
    kernel_signal(pidfd, SIGUSR1); /* it is for the process, and not for one of its threads */
    char text[4096] = "";
    int file = open(string_of(json("/proc/%d/status", pid)), O_RDONLY);
    assert_true(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    expect(text, "ShdPnd:\t0000000000000200");
    kernel_signal(pidfd, SIGKILL);
    assert_int_equal(waitid(P_PID, (id_t)pid, &change, WEXITED | WNOWAIT), 0);
    assert_int_equal(kernel_check_child(pidfd), KERNEL_CHILD);
    assert_int_equal(kernel_reap(&status, &usage), pid);
    assert_int_equal(status, SIGKILL);
    assert_int_equal(kernel_check_child(pidfd), KERNEL_STRANGER);
    assert_int_equal(kernel_cpu_ms(pid), 0);
    close(pidfd);
}

TEST(a_line_for_the_operator_is_bounded_and_reaches_a_pipe_or_a_socket_once)
{
    for (int is_socket = 0; is_socket < 2; is_socket++) {
        int ends[2], saved = dup(2);
        char line[4200] = "";
        if (is_socket)
            make_pair(SOCK_STREAM, ends);
        else
            assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
        dup2(ends[1], 2);
        errno = ENOTSOCK;
        log_line("\x1b%s", repeat('x', 3000));
        dup2(saved, 2);
        assert_int_equal(read(ends[0], line, sizeof line), 2048);
        assert_span(span_of_string(line), json("glovebox: ?%s\n", repeat('x', 2036)));
        close(saved);
        close_pair(ends);
    }
}

TEST(a_socket_that_has_lost_its_reader_raises_no_sigpipe)
{
    int ends[2], saved = dup(2);
    make_pair(SOCK_STREAM, ends);
    dup2(ends[1], 2);
    close_pair(ends);
    kernel_log(SPAN("lost"));
    int error = errno;
    dup2(saved, 2);
    close(saved);
    assert_int_equal(error, EPIPE);
}

static size_t kept_by_trim = SIZE_MAX;

int note_trim(size_t kept) __asm__("__wrap_malloc_trim");
int note_trim(size_t kept)
{
    kept_by_trim = kept;
    return 0;
}

TEST(trimming_keeps_nothing_back)
{
    kernel_trim_heap();
    assert_int_equal(kept_by_trim, 0);
}
