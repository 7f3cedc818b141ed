/* Saves the files that a program returned. Their names and contents are the program's own. */
#include "reader/reader.h"

#include "broker/log.h"
#include "wire/base64.h"
#include "wire/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_NAME 1024

bool save_write(int fd, struct span bytes)
{
    for (struct cursor rest = cursor_over(bytes); cursor_left(&rest) > 0;) {
        ssize_t size = write(fd, rest.bytes + rest.at, cursor_left(&rest));
        if (size < 0 && (errno != EAGAIN || poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) < 0))
            return false;
        cursor_take(&rest, size > 0 ? (size_t)size : 0);
    }
    return true;
}

/* On top of the protocol's rule for names. It keeps .git and .profile safe. */
static bool is_visible(struct span name)
{
    int32_t previous = '/';
    for (struct cursor cursor = cursor_over(name); cursor_left(&cursor) > 0;) {
        int32_t point = utf8_next(&cursor);
        if (text_is_control(point) || (previous == '/' && point == '.'))
            return false;
        previous = point;
    }
    return true;
}

/*
 * Walks down from the top, following no link. A plain file is replaced rather than written through,
 * as it may have other names elsewhere. Returns the new file, or -1.
 */
MUST_USE static int create(int top, char *name)
{
    int folder = openat(top, ".", O_PATH);
    for (char *slash; folder >= 0 && (slash = strchr(name, '/')); name = slash + 1) {
        *slash = '\0';
        int next = mkdirat(folder, name, 0777) == 0 || errno == EEXIST
                       ? openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW)
                       : -1;
        *slash = '/';
        close(folder);
        folder = next;
    }
    if (folder < 0)
        return -1;
    struct stat old;
    if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        unlinkat(folder, name, 0);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    close(folder);
    return fd;
}

/* Without --out it only notes the name, and says false with no fault. */
MUST_USE static bool begin_file(struct saver *saver, struct span name, struct fault *fault)
{
    char path[MAX_NAME + 1] = "";
    size_t size;
    if (saver->file >= 0)
        close(saver->file);
    saver->file = -1;
    saver->name.size = 0;
    buffer_put(&saver->name, name);
    if (saver->name.failed) /* the file's next piece would pass for a new file */
        return fault_usage(fault, "can't save %.*s: %s", SPAN_ARGUMENTS(name), strerror(ENOMEM));
    if (saver->out < 0)
        return false;
    if (!text_decode(name, (uint8_t *)path, MAX_NAME, &size) || !text_is_plain_path(name) ||
        !is_visible((struct span){(uint8_t *)path, size}))
        return fault_usage(
            fault,
            "refused to save \"%.200s\": a name must be relative and printable, and no "
            "part of it may begin with a dot",
            path);
    saver->file = create(saver->out, path);
    return saver->file >= 0 || fault_usage(fault, "can't save %s: %m", path);
}

void save_piece(struct saver *saver, struct span name, struct span base64)
{
    struct fault fault = {RPC_OK, ""};
    struct buffer contents = {0};
    bool is_open = span_equals(name, buffer_span(&saver->name)) ? saver->file >= 0
                                                                : begin_file(saver, name, &fault);
    if (is_open && !base64_put_decoded(&contents, (struct span){base64.bytes + 1, base64.size - 2}))
        fault_usage(&fault, "can't save %.*s: it is not base64", SPAN_ARGUMENTS(name));
    else if (is_open && (contents.failed || !save_write(saver->file, buffer_span(&contents))))
        fault_usage(&fault, "can't save %.*s: %m", SPAN_ARGUMENTS(name));
    buffer_free(&contents);
    if (fault.code == RPC_OK)
        return;
    log_line("%s", fault.message);
    saver->has_failed = true;
    if (is_open)
        close(saver->file);
    saver->file = -1;
}
