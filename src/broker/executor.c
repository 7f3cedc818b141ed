#include "broker/executor.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/time.h>

#define STATUS_SIZE 16384

void executor_begin(struct executor *executor)
{
    assert(executor->state == EXECUTOR_READY);
    executor->state = EXECUTOR_USED;
    executor->process.channel.task = executor->owner;
    executor->process.cpu_before_ms = kernel_cpu_ms(executor->process.pid);
}

void executor_signal(struct executor *executor, int signal)
{
    executor->process.is_spent |= signal == SIGKILL || signal == SIGTERM;
    if (signal != 0 && executor->process.pidfd >= 0)
        kernel_signal(executor->process.pidfd, signal);
}

/* A key begins with a line feed. The program picks its own name, but the kernel escapes those. */
static uint64_t status_number(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    return line ? strtoull(line + strlen(key), NULL, 10) : 0;
}

static struct reading measure_live(const struct process *process)
{
    char status[STATUS_SIZE];
    ssize_t size = kernel_read_from_start(process->status_fd, status, sizeof status - 1);
    status[MAX(size, 0)] = '\0';
    /* Sparse mappings cost page tables, and paging out moves memory to swap. Both count. */
    uint64_t held_kb = status_number(status, "\nVmRSS:") + status_number(status, "\nVmPTE:") +
                       status_number(status, "\nVmSwap:");
    uint64_t peak_kb = status_number(status, "\nVmHWM:");
    return (struct reading){.cpu_ms = kernel_cpu_ms(process->pid),
                            .max_rss_kb = MAX(held_kb, peak_kb),
                            .is_visible = strstr(status, "\nVmSwap:") != NULL};
}

struct reading executor_measure(const struct executor *executor, bool check_stop)
{
    const struct process *process = &executor->process;
    if (executor->state != EXECUTOR_USED || process->died_unread) /* no program is running */
        return (struct reading){.is_visible = true, .is_stopped = check_stop};
    struct timeval used;
    timeradd(&process->final.ru_utime, &process->final.ru_stime, &used);
    struct reading reading = {.cpu_ms = (uint64_t)(used.tv_sec * 1000 + used.tv_usec / 1000),
                              .max_rss_kb = (uint64_t)process->final.ru_maxrss};
    if (!process->has_exited) {
        /* This comes first, so that the figures of a stopped process are its last. */
        bool is_stopped = check_stop && kernel_check_child(process->pidfd) == KERNEL_STOPPED_CHILD;
        reading = measure_live(process);
        reading.is_stopped = is_stopped;
    }
    reading.cpu_ms -= MIN(reading.cpu_ms, process->cpu_before_ms);
    return reading;
}

/*
 * A plain read discards any descriptors that were sent along. A Unix socket gives ECONNRESET if its
 * peer closed with bytes unread. Until an executor has spoken, those can only be of its program.
 */
ssize_t executor_read(struct loop *loop, struct executor *executor, uint8_t *bytes, size_t capacity)
{
    struct process *process = &executor->process;
    if (executor->state != EXECUTOR_USED || process->channel.fd < 0)
        return -1;
    ssize_t size = kernel_read(process->channel.fd, bytes, capacity);
    process->is_spent |= size > 0;
    if (size > 0 || (size < 0 && errno == EAGAIN))
        return size;
    process->died_unread |=
        !process->is_spent && (process->sent == 0 || (size < 0 && errno == ECONNRESET));
    loop_close(loop, &process->channel);
    return process->died_unread ? -1 : 0;
}

bool executor_write(struct loop *loop, struct executor *executor, struct outbox *outbox,
                    bool wants_input)
{
    struct process *process = &executor->process;
    if (executor->state != EXECUTOR_USED || process->channel.fd < 0)
        return true;

    struct span all = outbox_pending(outbox);
    struct span rest = {all.bytes + process->sent, all.size - process->sent};
    ssize_t size = rest.size > 0 ? kernel_write(process->channel.fd, rest) : 0;
    if (size < 0 && (errno == EPIPE || errno == ECONNRESET)) { /* as the next read will show */
        process->died_unread |= !process->is_spent;
        size = (ssize_t)rest.size;
    } else if (size < 0 && errno != EAGAIN) {
        return false;
    }
    process->sent += (size_t)MAX(size, 0);
    uint32_t events = (wants_input ? EPOLLIN : 0) | (process->sent < all.size ? EPOLLOUT : 0);
    if (process->is_spent) {
        outbox_consume(outbox, process->sent);
        process->sent = 0;
    }
    return loop_watch(loop, &process->channel, events);
}

void executor_discard(struct loop *loop, struct executor *executor)
{
    executor_signal(executor, SIGKILL);
    loop_close(loop, &executor->process.channel);
    kernel_close(&executor->process.pidfd);
    kernel_close(&executor->process.status_fd);
    executor->process = PROCESS_NONE;
}
