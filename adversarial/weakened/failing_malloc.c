/*
 * Preloaded into the release broker, so it covers cJSON too. The test writes two numbers
 * into the file that GLOVEBOX_MALLOC names: how many allocations succeed, and how many then fail.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static volatile struct {
    int64_t successes, failures;
} * plan;

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("GLOVEBOX_MALLOC");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
}

static bool must_fail(void)
{
    if (!plan || plan->failures == 0 || plan->successes-- > 0)
        return false;
    plan->failures--;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return must_fail() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return must_fail() ? NULL : __libc_realloc(old, size);
}
