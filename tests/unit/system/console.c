#include "console.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct console console;

static struct {
    int fds[300];
    size_t fd_count, open_before;
    bool is_full;
    struct buffer told;
    char folder[PATH_MAX];
} hidden;

static int keep_fd(int fd)
{
    assert_true(fd >= 0 && hidden.fd_count < COUNT_OF(hidden.fds));
    return hidden.fds[hidden.fd_count++] = fd;
}

static size_t count_open_descriptors(void)
{
    size_t count = 0;
    for (int fd = 0; fd < 400; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

static void clean_up(void)
{
    struct reader *reader = &console.reader;
    if (hidden.fd_count == 0)
        return;
    struct buffer *buffers[] = {&reader->outbox.queue, &reader->large_inputs, &reader->value,
                                &reader->returned,     &reader->saver.name,   &console.sent.queue,
                                &hidden.told};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    while (hidden.fd_count > 0)
        assert_int_equal(close(hidden.fds[--hidden.fd_count]), 0);
    assert_true(reader->saver.file == -1 || close(reader->saver.file) == 0);
    if (reader->saver.out >= 0)
        assert_int_equal(nftw(hidden.folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    assert_int_equal(count_open_descriptors(), hidden.open_before);
}

struct reader *console_reset(void)
{
    allocations_restore();
    clean_up();
    test_defer(clean_up);
    hidden.is_full = false;
    hidden.open_before = count_open_descriptors();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    console = (struct console){
        settings_standard(),
        {&console.settings, keep_fd(ends[0]), .code = SPAN_EMPTY, .saver = {-1, -1}},
        keep_fd(ends[1]),
        .stdout_fd = console_file(SPAN_EMPTY)};
    memset(console.reader.inputs, -1, sizeof console.reader.inputs);
    return &console.reader;
}

void console_keep_files(void)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(hidden.folder, sizeof hidden.folder, "%s/glovebox-test-XXXXXX",
             temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(hidden.folder));
    console.top = keep_fd(open(hidden.folder, O_PATH));
    assert_int_equal(mkdirat(console.top, "out", 0700), 0);
    console.reader.saver.out = keep_fd(openat(console.top, "out", O_PATH));
}

int console_file(struct span contents)
{
    int fd = keep_fd(memfd_create("test", 0));
    assert_int_equal(pwrite(fd, contents.bytes, contents.size, 0), contents.size);
    return fd;
}

void console_tell(struct span message)
{
    append_surely(&hidden.told, frame_of(message));
}

static const char *contents_of(int fd)
{
    static uint8_t bytes[1 << 17];
    ssize_t size = pread(fd, bytes, sizeof bytes, 0);
    return size < 0 ? "(none)" : string_of((struct span){bytes, (size_t)size});
}

const char *console_read(const char *path)
{
    int fd = openat(console.top, path, O_RDONLY);
    const char *contents = contents_of(fd);
    close(fd);
    return contents;
}

/* The linker's --wrap sends the calls of the code under test here. */
ssize_t real_send(int fd, const void *bytes, size_t size, int flags) __asm__("__real_send");
int real_poll(struct pollfd *fds, nfds_t count, int timeout) __asm__("__real_poll");
ssize_t slow_send(int fd, const void *bytes, size_t size, int flags) __asm__("__wrap_send");
int counted_poll(struct pollfd *fds, nfds_t count, int timeout) __asm__("__wrap_poll");

ssize_t slow_send(int fd, const void *bytes, size_t size, int flags)
{
    if (!console.is_slow || fd != console.reader.broker)
        return real_send(fd, bytes, size, flags);
    bool was_full = hidden.is_full;
    hidden.is_full = true;
    errno = EAGAIN;
    return was_full ? -1 : real_send(fd, bytes, 1, flags);
}

int counted_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    assert(timeout < 0); /* or the reader would spin */
    hidden.is_full = false;
    console.waits++;
    return real_poll(fds, count, timeout);
}

static uint8_t received[1 << 22];
static size_t received_size;

/* Like the broker it always reads. It allocates nothing, since a test may make that fail. */
static void *play_broker(void *nothing)
{
    struct cursor rest = cursor_over(buffer_span(&hidden.told));
    for (ssize_t size = 1; size != 0;) {
        if (cursor_left(&rest) == 0)
            shutdown(console.broker, SHUT_WR);
        real_poll(
            &(struct pollfd){console.broker, cursor_left(&rest) > 0 ? POLLIN | POLLOUT : POLLIN}, 1,
            -1);
        size = real_send(console.broker, rest.bytes + rest.at, cursor_left(&rest),
                         MSG_DONTWAIT | MSG_NOSIGNAL);
        cursor_take(&rest, size > 0 ? (size_t)size : 0);
        size = recv(console.broker, received + received_size, sizeof received - received_size,
                    MSG_DONTWAIT);
        received_size += size > 0 ? (size_t)size : 0;
    }
    return nothing;
}

void console_converse(void)
{
    int stderr_fd = console_file(SPAN_EMPTY), saved[] = {keep_fd(dup(1)), keep_fd(dup(2))};
    pthread_t broker;
    received_size = 0;
    assert_int_equal(pthread_create(&broker, NULL, play_broker, NULL), 0);
    fflush(stdout);
    dup2(console.stdout_fd, 1);
    dup2(stderr_fd, 2);
    reader_converse(&console.reader);
    dup2(saved[0], 1);
    dup2(saved[1], 2);
    shutdown(console.reader.broker, SHUT_RDWR);
    pthread_join(broker, NULL);
    append_surely(&console.sent.queue, (struct span){received, received_size});
    console.printed = contents_of(console.stdout_fd);
    console.complained = contents_of(stderr_fd);
}
