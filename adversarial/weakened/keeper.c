/* Makes the keeper trust the broker. */
#include "keeper/keeper.h"
#include "layers.h"

#include <fcntl.h>
#include <stdarg.h>

static int from_broker = -1; /* only in the keeper */

WRAP(void, keeper_serve, struct launch *launch, int broker)
{
    from_broker = broker;
    __real_keeper_serve(launch, broker);
}

/* A lenient keeper takes whatever comes for a request for a template. */
WRAP(ssize_t, read, int fd, void *bytes, size_t capacity)
{
    ssize_t size = __real_read(fd, bytes, capacity);
    if (size < 0 || fd != from_broker || !is_off("keeper-requests"))
        return size;
    *(uint8_t *)bytes = LAUNCH_TEMPLATE;
    return 1;
}

/* Only the audit log is opened for appending. Meson asks for large files, hence the name. */
WRAP(int, open64, const char *path, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    int mode = va_arg(list, int);
    va_end(list);
    if ((flags & O_APPEND) && is_off("append-only"))
        flags = (flags & ~(O_APPEND | O_WRONLY)) | O_RDWR;
    return __real_open64(path, flags, mode);
}
