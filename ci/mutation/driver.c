/*
 * Stands in for main() in each program that is put before mutants. If MUTANT_PLAN is set, it runs
 * many checks in one process, and stops at the first that fails. The plan is a file with a line for
 * each: its limits of CPU time and wall time in milliseconds, and its arguments, with tabs between.
 * The file gains a byte for each check that passes.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

int real_main(int count, char **words) __asm__("__real_main");
int planned_main(int count, char **words) __asm__("__wrap_main");

static timer_t make_timer(clockid_t clock)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    if (timer_create(clock, &event, &timer) != 0)
        abort();
    return timer;
}

static void set_timer(timer_t timer, const char *milliseconds)
{
    long limit = strtol(milliseconds, NULL, 10);
    struct itimerspec time = {.it_value = {limit / 1000, limit % 1000 * 1000000}};
    timer_settime(timer, 0, &time, NULL);
}

int planned_main(int count, char **words)
{
    static char text[1 << 20];
    const char *path = getenv("MUTANT_PLAN");
    if (!path)
        return real_main(count, words);
    FILE *plan = fopen(path, "r+e");
    if (!plan || fread(text, 1, sizeof text, plan) == sizeof text)
        abort();
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 26, 1 << 26});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    timer_t cpu = make_timer(CLOCK_PROCESS_CPUTIME_ID), wall = make_timer(CLOCK_MONOTONIC);

    for (char *rest = text, *line; *(line = strsep(&rest, "\n"));) {
        set_timer(cpu, strsep(&line, "\t"));
        set_timer(wall, strsep(&line, "\t"));
        char *arguments[64] = {words[0]};
        for (count = 1; line; count++)
            arguments[count] = strsep(&line, "\t");
        if (real_main(count, arguments) != 0)
            _exit(1);
        (void)!write(fileno(plan), ".", 1);
    }
    set_timer(cpu, "5000"); /* for the search for leaks */
    set_timer(wall, "60000");
    return 0;
}
