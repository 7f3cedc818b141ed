/* Saves the files that a program returned. Their names and contents are the program's own. */
#include "cli/client.h"

#include "broker/log.h"
#include "wire/base64.h"
#include "wire/json.h"
#include "wire/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_NAME = 1024
};

/* No part begins with a dot. That keeps ".." out, and .git and .profile safe. */
static bool is_plain_name(struct span name)
{
    int32_t previous = '/';
    for (struct cursor cursor = cursor_over(name); cursor_left(&cursor) > 0;) {
        int32_t point = utf8_next(&cursor);
        if (log_is_control(point) || (previous == '/' && (point == '/' || point == '.')))
            return false;
        previous = point;
    }
    return previous != '/';
}

/* Walks down to the name's last part, following no link. Returns its folder, or -1. */
static int open_parent(int top, char **name)
{
    int folder = dup(top);
    for (char *slash; folder >= 0 && (slash = strchr(*name, '/')); *name = slash + 1) {
        *slash = '\0';
        int next = mkdirat(folder, *name, 0777) == 0 || errno == EEXIST
                       ? openat(folder, *name, O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
                       : -1;
        *slash = '/';
        close(folder);
        folder = next;
    }
    return folder;
}

/* A plain file is replaced rather than written through, as it may have other names elsewhere. */
static int create(int top, char *name)
{
    int folder = open_parent(top, &name);
    if (folder < 0)
        return -1;
    struct stat old;
    if (fstatat(folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        unlinkat(folder, name, 0);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    close(folder);
    return fd;
}

static bool write_file(int top, char *name, struct span contents)
{
    int fd = create(top, name);
    ssize_t size = fd < 0 ? -1 : 0;
    for (size_t at = 0; size >= 0 && at < contents.size; at += (size_t)size)
        size = write(fd, contents.bytes + at, contents.size - at);
    bool is_written = size >= 0 || log_line("can't save %s: %s", name, strerror(errno));
    close(fd);
    return is_written;
}

static bool save_file(int top, struct span key, struct span value)
{
    char name[MAX_NAME + 1] = "";
    size_t size;
    if (!text_decode(key, (uint8_t *)name, MAX_NAME, &size) ||
        !is_plain_name((struct span){(uint8_t *)name, size}))
        return log_line("refused to save \"%.200s\": a name must be relative and printable, and no "
                        "part of it may begin with a dot",
                        name);
    struct buffer contents = {0};
    bool is_saved =
        base64_put_decoded(&contents, (struct span){value.bytes + 1, value.size - 2}) &&
                !contents.failed
            ? write_file(top, name, buffer_span(&contents))
            : log_line("refused to save %s: it is not base64, or memory is short", name);
    buffer_free(&contents);
    return is_saved;
}

bool save_files(int folder, struct span files)
{
    bool all_saved = true;
    struct json_walk walk = json_walk_begin(files);
    for (struct span key, value; json_walk_next(&walk, &key, &value);)
        all_saved &= save_file(folder, key, value);
    return all_saved;
}
