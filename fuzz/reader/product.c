/* src/reader itself, with its system calls turned to those of system.h. */
#include "reader/system.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define read(...) system_read(__VA_ARGS__)
#define write(...) system_write(__VA_ARGS__)
#define send(...) system_send(__VA_ARGS__)
#define poll(...) system_poll(__VA_ARGS__)
#define openat(...) system_openat(__VA_ARGS__)
#define mkdirat(...) system_mkdirat(__VA_ARGS__)
#define fstatat(...) system_fstatat(__VA_ARGS__)
#define unlinkat(...) system_unlinkat(__VA_ARGS__)
#define close(...) system_close(__VA_ARGS__)

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "reader/params.c"
#include "reader/reader.c"
#include "reader/save.c"
#include "reader/transfer.c"
/* NOLINTEND(bugprone-suspicious-include) */
