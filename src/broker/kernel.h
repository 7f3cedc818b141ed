/*
 * Every system call that the confined broker makes, apart from those of malloc. No other file of
 * src/broker makes one, so a simulated kernel can stand in for kernel.c. Only kernel_wait blocks.
 * As in the C library, a failure is -1 or false, with errno.
 */
#pragma once

#include "wire/launch.h"
#include "wire/span.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>

uint64_t kernel_now_ms(void);
struct timespec kernel_time_of_day(void);

/* Waits for events; -1 is no time limit. Returns how many there are. */
MUST_USE int kernel_wait(int epoll, struct epoll_event *events, int capacity, int timeout_ms);
MUST_USE bool kernel_watch(int epoll, int operation, int fd, struct epoll_event event);

MUST_USE ssize_t kernel_read(int fd, void *bytes, size_t capacity);
MUST_USE ssize_t kernel_read_from_start(int fd, void *bytes, size_t capacity);
MUST_USE ssize_t kernel_write(int fd, struct span bytes);

/* Reads one packet. The descriptors are those that came along, and -1 for the rest. */
MUST_USE ssize_t kernel_receive(int fd, void *bytes, size_t capacity, int fds[LAUNCH_DESCRIPTORS]);

MUST_USE int kernel_accept(int listener, struct sockaddr_storage *address);
void kernel_end_output(int socket);
void kernel_set_blocking(int fd);

/* Does nothing for -1, and sets the descriptor to -1. */
void kernel_close(int *fd);

/* Writes to stderr what it takes at once, and drops the rest. */
void kernel_log(struct span line);

/* Has the open file still a name in some folder? */
bool kernel_is_linked(int fd);

enum kernel_child {
    KERNEL_STRANGER, /* not a child of ours, or reaped already */
    KERNEL_CHILD,
    KERNEL_STOPPED_CHILD, /* all of its threads are stopped */
};

enum kernel_child kernel_check_child(int pidfd);
void kernel_signal(int pidfd, int signal);

/* Of all the process's threads, or 0 if it has gone. */
uint64_t kernel_cpu_ms(pid_t pid);

/* The pid of a child that has exited, 0 if none has, or -1 if there is no child left. */
MUST_USE pid_t kernel_reap(int *status, struct rusage *usage);

/* Hands malloc's free pages back. */
void kernel_trim_heap(void);
