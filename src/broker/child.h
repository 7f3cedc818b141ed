/* A child of the broker, held by a pidfd so that no signal can reach a stranger. */
#pragma once

#include "run/connection.h"

#include <sys/resource.h>
#include <sys/types.h>
#include <time.h>

struct child {
    pid_t pid; /* 0 if there is none, or once it has been reaped */
    int pidfd;
    int status_fd;
    clockid_t cpu_clock;
};

/* False, with errno, unless the process is our child and its memory can be watched. */
MUST_USE bool child_adopt(struct child *child, pid_t pid);

void child_signal(const struct child *child, int number);

/* Of all its threads, or 0 if it has gone. */
uint64_t child_cpu_ms(const struct child *child);

/* Raises cpu_ms and max_rss_kb to the present figures. False once the main thread has gone. */
MUST_USE bool child_measure(const struct child *child, struct usage *usage);

/* The same, from what the kernel reported at the exit. */
void child_account(const struct rusage *final, struct usage *usage);

/* Sends SIGKILL and lets go. The broker's loop reaps it. */
void child_kill(struct child *child);
