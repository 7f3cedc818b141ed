/* broker/kernel.h for the harness. Any call may fail or come up short, as the script has planned.
 */
#include "broker/world.h"

#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

enum {
    MOST_FAILED_CALLS = 5000 /* in one turn; more is a loop that waits by trying */
};

/* A call on a descriptor that the broker doesn't have is a finding, not an EBADF. */
static struct sim_file *enter(int fd)
{
    director_before_call();
    REQUIRE(sim_look_up(fd));
    return sim_look_up(fd);
}

static struct client *client_of(const struct sim_file *file)
{
    for (EACH_CLIENT(client))
        if (client->input == file || client->output == file)
            return client;
    return NULL;
}

static struct child *child_of(const struct sim_file *file, enum role role)
{
    return file->role == (int)role + 1 ? file->owner : NULL;
}

/* True, with errno, if this call is to fail. No error claims that a living peer has gone. */
static bool is_doomed(enum call_kind kind, const struct sim_file *file)
{
    static const int errors[CALL_KINDS][4] = {
        [CALL_READ] = {EAGAIN, ENOMEM, EIO, ETIMEDOUT},
        [CALL_WRITE] = {EAGAIN, ENOMEM, EIO, ENOBUFS},
        [CALL_ACCEPT] = {EAGAIN, ECONNABORTED, ENFILE, ENOMEM},
        [CALL_RECEIVE] = {EAGAIN, ENOMEM, EAGAIN, ENOMEM},
        [CALL_WATCH] = {ENOMEM, ENOSPC, ENOMEM, ENOSPC},
        [CALL_WAIT] = {EINTR, EINTR, EINTR, EINTR},
        [CALL_MEASURE] = {ENOMEM, ENOMEM, ENOMEM, ENOMEM},
    };
    struct fault_plan *plan = &world.faults[kind];
    if (plan->count == 0 || (plan->spared > 0 && plan->spared--))
        return false;
    plan->count--;
    errno = errors[kind][plan->choice % 4];

    struct referee *referee = &world.referee;
    struct client *client = client_of(file);
    referee->is_troubled = true;
    referee->idle_turns = 0;
    if (errno == EAGAIN)
        return true;
    if (client)
        client->judged.is_unlucky = true;
    if (kind == CALL_WRITE && child_of(file, ROLE_EXECUTOR))
        child_of(file, ROLE_EXECUTOR)->judged.has_lost_bytes = true;
    referee->must_fail |= client && client == world.slots[0];
    if ((client && client == world.slots[0]) || child_of(file, ROLE_KEEPER) ||
        (file->kind == SIM_SIGNALS && kind == CALL_WATCH))
        referee->may_exit = referee->may_fail = true;
    return true;
}

static ssize_t leave(ssize_t result)
{
    if (result > 0)
        world.referee.idle_turns = 0;
    else
        REQUIRE(world.referee.failed_calls++ < MOST_FAILED_CALLS);
    return result;
}

static size_t shorten(const struct sim_file *file, size_t size)
{
    bool is_whole = file->kind == SIM_PACKETS || file->kind == SIM_SIGNALS || world.most_bytes == 0;
    return is_whole ? size : MIN(size, world.most_bytes);
}

uint64_t kernel_now_ms(void)
{
    return world.now_ms;
}

struct timespec kernel_time_of_day(void)
{
    return (struct timespec){(time_t)(world.now_ms / 1000), (long)(world.now_ms % 1000 * 1000000)};
}

int kernel_wait(int epoll, struct epoll_event *events, int capacity, int timeout_ms)
{
    const struct sim_file *file = enter(epoll);
    REQUIRE(file->kind == SIM_EPOLL && capacity > 0 && timeout_ms >= -1);
    return is_doomed(CALL_WAIT, file) ? -1 : director_wait(events, capacity, timeout_ms);
}

/* The kernel needs no memory to stop watching, and refuses a plain file before it needs any. */
bool kernel_watch(int epoll, int operation, int fd, struct epoll_event event)
{
    struct sim_file *file = enter(fd);
    REQUIRE(epoll == world.kit.epoll);
    if (operation != EPOLL_CTL_DEL && file->kind != SIM_DISK && is_doomed(CALL_WATCH, file))
        return false;
    struct client *client = client_of(file);
    struct child *executor = child_of(file, ROLE_EXECUTOR);
    if (executor)
        executor->judged.port = event.data.ptr;
    if (client && file == client->output)
        inside_on_watch(client, operation == EPOLL_CTL_DEL ? NULL : event.data.ptr);
    if (client && file == client->output && operation == EPOLL_CTL_DEL)
        referee_on_shut(client);
    bool is_done = sim_watch(operation, fd, event);
    REQUIRE(is_done || errno == EPERM);
    return is_done;
}

/* One read for each turn, so that no flood delays the others. */
static void require_fair(size_t *last_turn)
{
    REQUIRE(*last_turn != world.turns);
    *last_turn = world.turns;
}

ssize_t kernel_read(int fd, void *bytes, size_t capacity)
{
    struct sim_file *file = enter(fd);
    struct client *client = client_of(file);
    struct child *executor = child_of(file, ROLE_EXECUTOR);
    if (client) {
        require_fair(&client->judged.last_read_turn);
        inside_check_read(client);
    } else if (executor && sim_is_alive(executor->process)) {
        require_fair(&executor->judged.last_read_turn);
    }
    if (is_doomed(CALL_READ, file))
        return leave(-1);
    ssize_t size = sim_receive(file, bytes, shorten(file, capacity), NULL);
    if (size > 0 && file->kind == SIM_SIGNALS) {
        uint32_t signal = ((const struct signalfd_siginfo *)bytes)->ssi_signo;
        if (signal == SIGTERM || signal == SIGINT)
            referee_on_stop(signal == SIGTERM ? world.settings.drain_ms : 0);
    } else if (size > 0) {
        director_lose_time(world.cost_ms);
    }
    if (size > 0 && executor && executor->judged.client)
        executor->judged.is_spent = true;
    if (size >= 0 && client)
        referee_on_heard(client, (size_t)size);
    return leave(size);
}

ssize_t kernel_read_from_start(int fd, void *bytes, size_t capacity)
{
    struct sim_file *file = enter(fd);
    struct child *executor = file->owner;
    REQUIRE(file->kind == SIM_STATUS);
    /* An idle session costs nothing. Each message from its client may have it measured anew. */
    if (executor->process->state == SIM_STOPPED)
        REQUIRE(executor->judged.idle_readings++ < 4 || world.referee.is_troubled);
    return is_doomed(CALL_MEASURE, file) ? -1 : sim_read_status(file->process, bytes, capacity);
}

static ssize_t write_log(struct sim_file *file, struct span bytes)
{
    bytes.size = MIN(bytes.size, world.log_room);
    world.log_room -= bytes.size;
    if (bytes.size == 0) {
        errno = ENOSPC;
        return -1;
    }
    referee_on_log_bytes(file->owner, bytes);
    return (ssize_t)bytes.size;
}

ssize_t kernel_write(int fd, struct span bytes)
{
    struct sim_file *file = enter(fd);
    struct client *client = client_of(file);
    struct child *executor = child_of(file, ROLE_EXECUTOR);
    bool is_log = file->kind == SIM_DISK && !client;
    size_t wanted = bytes.size;
    /* Standard error is in blocking mode, so a write to it that doesn't fit would wait. */
    REQUIRE(fd != STDERR_FILENO || world.errors->queued + wanted <= world.errors->capacity);
    world.referee.error_lines += fd == STDERR_FILENO;
    bytes.size = shorten(file, wanted);
    ssize_t size = is_doomed(CALL_WRITE, file) ? -1
                   : is_log                    ? write_log(file, bytes)
                                               : sim_send(file, bytes, NULL, 0);
    int error = errno;
    world.referee.has_log_failed |= is_log && size < 0;
    bytes.size = (size_t)MAX(size, 0);
    if (client) {
        client->judged.is_blocked = bytes.size < wanted;
        client->judged.turn_bytes += bytes.size;
        referee_on_client_bytes(client, bytes);
    } else if (executor) {
        inside_find_owners();
        if (executor->judged.client)
            executor->judged.client->judged.turn_bytes += wanted;
        referee_on_executor_bytes(executor, bytes);
    }
    errno = error;
    return leave(size);
}

ssize_t kernel_receive(int fd, void *bytes, size_t capacity, int fds[LAUNCH_DESCRIPTORS])
{
    struct sim_file *file = enter(fd);
    REQUIRE(file->kind == SIM_PACKETS);
    memset(fds, -1, LAUNCH_DESCRIPTORS * sizeof *fds);
    ssize_t size = is_doomed(CALL_RECEIVE, file) ? -1 : sim_receive(file, bytes, capacity, fds);
    if (child_of(file, ROLE_KEEPER) && size <= 0 && (size == 0 || errno != EAGAIN)) {
        referee_on_stop(0);
        world.referee.must_fail = true;
    }
    return leave(size);
}

int kernel_accept(int listener, struct sockaddr_storage *address)
{
    struct sim_file *file = enter(listener);
    REQUIRE(file->kind == SIM_LISTENER);
    int fd = is_doomed(CALL_ACCEPT, file) ? -1 : sim_accept(file);
    if (fd >= 0) {
        struct client *client = client_of(sim_look_up(fd));
        client->judged.accepted_ms = client->judged.heard_ms = world.now_ms;
        address->ss_family = !client->is_tcp ? AF_UNIX : fd % 2 ? AF_INET : AF_INET6;
    }
    leave(fd >= 0);
    return fd;
}

void kernel_end_output(int socket)
{
    struct sim_file *file = enter(socket);
    if (client_of(file))
        referee_on_shut(client_of(file));
    sim_shut(file);
}

/* Another process may have a copy, and epoll would then go on reporting it. */
void kernel_close(int *fd)
{
    if (*fd < 0)
        return;
    struct sim_file *file = enter(*fd);
    REQUIRE(*fd > STDERR_FILENO && !sim_watched(*fd));
    if (child_of(file, ROLE_EXECUTOR))
        child_of(file, ROLE_EXECUTOR)->judged.port = NULL;
    if (child_of(file, ROLE_KEEPER))
        world.referee.keeper_closed_ms = world.now_ms;
    sim_close_descriptor(*fd);
    *fd = -1;
    leave(1);
}

void kernel_log(struct span line)
{
    referee_on_error_line(line);
    (void)!sim_send(enter(STDERR_FILENO), line, NULL, 0);
}

bool kernel_is_linked(int fd)
{
    struct sim_file *file = enter(fd);
    struct log *log = file->owner;
    REQUIRE(file->kind == SIM_DISK);
    log->is_adopted = true;
    return log->deleted_turn == 0;
}

enum kernel_child kernel_check_child(int pidfd)
{
    return sim_check_child(pidfd < 0 ? NULL : enter(pidfd)->process);
}

void kernel_signal(int pidfd, int signal)
{
    struct sim_file *file = enter(pidfd);
    REQUIRE(file->kind == SIM_PIDFD);
    inside_find_owners();
    referee_on_signal(file->owner, signal);
    sim_signal(file->process, signal);
}

uint64_t kernel_cpu_ms(pid_t pid)
{
    inside_find_owners();
    director_before_call();
    return sim_cpu_ms(pid);
}

pid_t kernel_reap(int *status, struct rusage *usage)
{
    director_before_call();
    return (pid_t)leave(sim_reap(status, usage));
}

void kernel_trim_heap(void)
{
}
