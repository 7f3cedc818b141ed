/*
 * Included by each file that switches.py rewrites. MUTANT is the number of the mutant to turn on.
 * MUTANT_TRACE names a file, in which byte N is set when the program reaches the place N.
 */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((weak)) long mutant_active;
__attribute__((weak)) char *mutant_trace;

__attribute__((no_sanitize("address", "undefined"))) static inline void mutant_reach(long place)
{
    if (mutant_trace)
        mutant_trace[place] = 1;
}

__attribute__((constructor)) static void mutant_choose(void)
{
    const char *active = getenv("MUTANT"), *trace = getenv("MUTANT_TRACE");
    mutant_active = active ? strtol(active, NULL, 10) : -1;
    if (!trace || mutant_trace)
        return;
    int fd = open(trace, O_RDWR);
    mutant_trace = mmap(NULL, (size_t)lseek(fd, 0, SEEK_END), PROT_WRITE, MAP_SHARED, fd, 0);
    if (mutant_trace == MAP_FAILED)
        abort();
    (close)(fd); /* not the macro of fuzz/reader/product.c */
}
