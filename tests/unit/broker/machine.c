/* Stands in for src/broker/kernel.c. A call that the broker should never make aborts. */
#include "machine.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>

enum {
    FIRST_PID = 100,
    EPOLL_FD = 2, /* stderr needs no end, so its number is free */
    MAX_TURNS_AT_ONCE = 5000,
};

struct machine machine;

static struct {
    struct end ends[2048];
    int end_count, next_polled;
    struct end *clients[2048];
    size_t client_count, accepted;
    struct launch_request requested;
    uint64_t pause_ms, last_turn;
    bool is_started;
    pthread_t thread;
    sem_t brokers_turn, tests_turn;
} hidden;

static struct end *end_of(int fd)
{
    assert(fd >= 0 && fd < hidden.end_count && hidden.ends[fd].is_open);
    return &hidden.ends[fd];
}

struct end *machine_open(void)
{
    assert(hidden.end_count < (int)COUNT_OF(hidden.ends));
    struct end *end = &hidden.ends[hidden.end_count];
    *end = (struct end){.fd = hidden.end_count++,
                        .is_open = true,
                        .room = SIZE_MAX,
                        .most = SIZE_MAX,
                        .write_error = machine.next_write_error,
                        .watch_error = machine.next_watch_error,
                        .enclosed = {-1, -1, -1}};
    return end;
}

void machine_send(struct end *end, struct span bytes)
{
    append_surely(&end->input.queue, bytes);
}

static void raise_signal(int signal)
{
    struct signalfd_siginfo info = {.ssi_signo = (uint32_t)signal};
    machine_send(machine.signals, (struct span){(const uint8_t *)&info, sizeof info});
}

static void end_child(struct child *child, int status)
{
    if (child->has_exited)
        return;
    child->has_exited = child->channel->is_ended = true;
    child->exit_status = status;
    raise_signal(SIGCHLD);
}

static void speak_first(struct end *end, const char *words, struct span usual)
{
    if (!words || strcmp(words, SAYS_NOTHING) != 0)
        machine_send(end, words ? span_of_string(words) : usual);
    end->is_ended = words && !*words;
}

void machine_answer_keeper(enum launch_kind kind, int detail)
{
    struct launch_reply reply = {(int32_t)kind, MAX(machine.keeper_error, 0), detail};
    machine_send(machine.keeper, (struct span){(const uint8_t *)&reply, sizeof reply});
    if (machine.keeper_error != 0)
        return;
    struct end *end = machine_open();
    machine.keeper->enclosed[0] = end->fd;
    end->is_linked = true;
    *(kind == LAUNCH_LOG ? &machine.log : &machine.template) = end;
    if (kind == LAUNCH_TEMPLATE)
        speak_first(end, machine.template_says, SPAN("\0{\"python\":\"3\"}"));
}

void machine_answer_clone(void)
{
    assert(machine.child_count < COUNT_OF(machine.children));
    struct launch_reply reply = {LAUNCH_EXECUTOR, 0, FIRST_PID + (int)machine.child_count};
    struct child *child = &machine.children[machine.child_count++];
    struct end *ends[LAUNCH_DESCRIPTORS];
    for (size_t i = 0; i < LAUNCH_DESCRIPTORS; i++) {
        ends[i] = machine_open();
        ends[i]->child = child;
        ends[i]->is_open = i + machine.lost_descriptors < LAUNCH_DESCRIPTORS;
        machine.template->enclosed[i] = ends[i]->is_open ? ends[i]->fd : -1;
    }
    *child =
        (struct child){ends[LAUNCH_CHANNEL], ends[LAUNCH_PIDFD], hidden.requested,
                       "Name:\tx\nVmSwap:\t0 kB\n", .is_stranger = machine.children_are_strangers};
    child->is_reaped = child->is_stranger;
    machine_send(machine.template, (struct span){(const uint8_t *)&reply, sizeof reply});
}

/* Returns false if the bytes are not for a process that the machine plays. */
static bool hear_broker(struct end *end, struct span bytes)
{
    if (end == machine.keeper) {
        assert(bytes.size == 1 && (*bytes.bytes == LAUNCH_LOG || *bytes.bytes == LAUNCH_TEMPLATE));
        transcribe(&machine.events, *bytes.bytes == LAUNCH_LOG ? "log " : "template ");
        if (!machine.keeper_is_slow)
            machine_answer_keeper(*bytes.bytes, 0);
    } else if (end == machine.template) {
        assert(bytes.size == sizeof hidden.requested);
        memcpy(&hidden.requested, bytes.bytes, bytes.size);
        transcribe(&machine.events, "clone ");
        if (!machine.template_is_slow)
            machine_answer_clone();
    } else if (end->child && span_equals(bytes, SPAN("\0"))) {
        speak_first(end, machine.executor_says, SPAN("\0"));
    } else {
        return false;
    }
    return true;
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

uint64_t kernel_now_ms(void)
{
    return machine.now_ms;
}

struct timespec kernel_time_of_day(void)
{
    static bool is_late; /* both ends of one millisecond, in turn */
    is_late = !is_late;
    return (struct timespec){1700000000, is_late ? 7999999 : 7000000};
}

static uint32_t events_of(const struct end *end)
{
    bool is_readable = outbox_pending(&end->input).size > 0 || end->is_ended || end->read_error;
    if (end == machine.listener)
        is_readable = hidden.accepted < hidden.client_count;
    uint32_t events = end->raised | (is_readable ? EPOLLIN : 0) | (end->room > 0 ? EPOLLOUT : 0);
    return end->watched ? events & (end->watched | EPOLLHUP | EPOLLERR) : 0;
}

/* Descriptors take turns, as they do in epoll. */
static int collect_events(struct epoll_event *events, int capacity)
{
    int count = 0, first = hidden.next_polled;
    for (int i = 0; i < hidden.end_count && count < capacity; i++) {
        const struct end *end = &hidden.ends[(first + i) % hidden.end_count];
        if (end->watched && events_of(end))
            events[count++] = (struct epoll_event){events_of(end), {end->port}};
        hidden.next_polled = count == capacity ? end->fd + 1 : 0;
    }
    return count;
}

int kernel_wait(int epoll, struct epoll_event *events, int capacity, int timeout_ms)
{
    assert(epoll == EPOLL_FD && timeout_ms >= -1);
    uint64_t due_ms = timeout_ms < 0 ? UINT64_MAX : machine.now_ms + (uint64_t)timeout_ms;
    assert(machine.turns - hidden.last_turn < MAX_TURNS_AT_ONCE); /* or the broker spins */
    if (machine.is_interrupted)
        return fail_with(EINTR);
    for (;;) {
        int count = collect_events(events, capacity);
        if (count == 0 && machine.now_ms < MIN(due_ms, hidden.pause_ms)) {
            machine.now_ms = MIN(due_ms, hidden.pause_ms);
            hidden.last_turn = machine.turns;
        }
        if (count > 0 || machine.now_ms >= due_ms) {
            machine.turns++;
            return count;
        }
        sem_post(&hidden.tests_turn);
        sem_wait(&hidden.brokers_turn);
    }
}

bool kernel_watch(int epoll, int operation, int fd, struct epoll_event event)
{
    struct end *end = end_of(fd);
    assert(epoll == EPOLL_FD);
    errno = end->watch_error;
    if (errno != 0 && (operation != EPOLL_CTL_DEL || !end->watched))
        return false;
    assert((operation == EPOLL_CTL_ADD) == !end->watched);
    assert((operation == EPOLL_CTL_DEL) == !event.events && event.events != end->watched);
    end->watched = event.events;
    end->port = event.data.ptr;
    return true;
}

ssize_t kernel_read(int fd, void *bytes, size_t capacity)
{
    struct end *end = end_of(fd);
    struct span waiting = outbox_pending(&end->input);
    size_t size = MIN(waiting.size, capacity);
    end->reads++;
    end->raised &= ~(uint32_t)EPOLLIN; /* a false alarm is over */
    if (size == 0 && (end->read_error || !end->is_ended))
        return fail_with(end->read_error ? end->read_error : EAGAIN);
    memcpy(bytes, waiting.bytes, size);
    outbox_consume(&end->input, size);
    errno = machine.stale_error; /* a call that succeeds may leave any number there */
    return (ssize_t)size;
}

ssize_t kernel_read_from_start(int fd, void *bytes, size_t capacity)
{
    const char *status = end_of(fd)->child->status;
    if (!status)
        return fail_with(ESRCH);
    memcpy(bytes, status, MIN(strlen(status), capacity));
    return (ssize_t)MIN(strlen(status), capacity);
}

ssize_t kernel_write(int fd, struct span bytes)
{
    struct end *end = end_of(fd);
    assert(bytes.size > 0 && !end->is_shut);
    if (end->write_error || end->room == 0)
        return fail_with(end->write_error ? end->write_error : EAGAIN);
    bytes.size = MIN(bytes.size, MIN(end->room, end->most));
    if (end == machine.stdout_end && machine.notes_output)
        transcribe(&machine.events, "output ");
    if (!hear_broker(end, bytes))
        append_surely(&end->output.queue, bytes);
    end->room -= bytes.size;
    errno = 0;
    return (ssize_t)bytes.size;
}

ssize_t kernel_receive(int fd, void *bytes, size_t capacity, int fds[LAUNCH_DESCRIPTORS])
{
    struct end *end = end_of(fd);
    memcpy(fds, end->enclosed, sizeof end->enclosed);
    memset(end->enclosed, -1, sizeof end->enclosed);
    ssize_t size = kernel_read(fd, bytes, capacity);
    outbox_consume(&end->input, outbox_pending(&end->input).size);
    return size;
}

int kernel_accept(int listener, struct sockaddr_storage *address)
{
    assert(end_of(listener) == machine.listener);
    if (hidden.accepted == hidden.client_count)
        return fail_with(EAGAIN);
    int error = machine.accept_error;
    machine.accept_error = 0;
    if (error != 0)
        return fail_with(error);
    struct end *end = hidden.clients[hidden.accepted++];
    end->is_open = true;
    *address = machine.next_address;
    return end->fd;
}

void kernel_end_output(int socket)
{
    struct end *end = end_of(socket);
    assert(!end->is_shut);
    end->is_shut = true;
    if (end->child)
        end_child(end->child, 0);
}

void kernel_close(int *fd)
{
    if (*fd != -1) {
        struct end *end = end_of(*fd);
        assert(!end->watched);
        end->is_open = false;
        if (end->child && end == end->child->channel && !machine.children_ignore_kill)
            end_child(end->child, 0);
    }
    *fd = -1;
}

void kernel_log(struct span line)
{
    transcribe(&machine.complaints, "%.*s", SPAN_ARGUMENTS(line));
}

bool kernel_is_linked(int fd)
{
    return end_of(fd)->is_linked;
}

enum kernel_child kernel_check_child(int pidfd)
{
    if (pidfd == -1 || end_of(pidfd)->child->is_reaped)
        return KERNEL_STRANGER;
    return end_of(pidfd)->child->is_stopped ? KERNEL_STOPPED_CHILD : KERNEL_CHILD;
}

void kernel_signal(int pidfd, int signal)
{
    struct child *child = end_of(pidfd)->child;
    assert(child->pidfd->fd == pidfd && !child->is_stranger && signal != 0);
    if (!child->has_exited)
        transcribe(&machine.events, "%s(%td) ", signal_name(signal), child - machine.children);
    if (signal == SIGKILL && !machine.children_ignore_kill)
        end_child(child, SIGKILL);
}

uint64_t kernel_cpu_ms(pid_t pid)
{
    assert(pid >= FIRST_PID && pid < FIRST_PID + (int)machine.child_count);
    return machine.children[pid - FIRST_PID].cpu_ms;
}

pid_t kernel_reap(int *status, struct rusage *usage)
{
    pid_t none = -1;
    for (size_t i = 0; i < machine.child_count; i++) {
        struct child *child = &machine.children[i];
        if (child->has_exited && !child->is_reaped) {
            child->is_reaped = true;
            *status = child->exit_status;
            *usage = child->final;
            return FIRST_PID + (pid_t)i;
        }
        none = child->is_reaped ? none : 0;
    }
    return none;
}

void kernel_trim_heap(void)
{
}

static void *serve(void *nothing)
{
    sem_wait(&hidden.brokers_turn);
    machine.has_succeeded = broker_serve(&machine.settings, &machine.kit);
    machine.has_returned = true;
    sem_post(&hidden.tests_turn);
    return nothing;
}

void machine_start(void)
{
    assert_int_equal(sem_init(&hidden.brokers_turn, 0, 0) | sem_init(&hidden.tests_turn, 0, 0), 0);
    assert_int_equal(pthread_create(&hidden.thread, NULL, serve, NULL), 0);
    hidden.is_started = true;
    machine_run(0);
}

void machine_run(uint64_t milliseconds)
{
    if (machine.has_returned)
        return;
    hidden.pause_ms = machine.now_ms + milliseconds;
    hidden.last_turn = machine.turns;
    sem_post(&hidden.brokers_turn);
    sem_wait(&hidden.tests_turn);
}

static void machine_stop(void)
{
    if (!hidden.is_started)
        return;
    hidden.is_started = false;
    machine.next_watch_error = 0;
    take_text(&machine.events);
    machine_signal(SIGINT);
    machine_run(2500);
    assert(machine.has_returned);
    pthread_join(hidden.thread, NULL);
    for (int fd = 0; fd < hidden.end_count; fd++) {
        struct end *end = &hidden.ends[fd];
        if (fd > 0 || machine.has_succeeded)
            assert_int_equal(end->is_open, fd <= machine.signals->fd);
        assert_true(!end->watched || end == machine.signals);
    }
}

void machine_reset(void)
{
    allocations_restore();
    machine_stop();
    for (int fd = 0; fd < hidden.end_count; fd++) {
        buffer_free(&hidden.ends[fd].input.queue);
        buffer_free(&hidden.ends[fd].output.queue);
    }
    hidden.end_count = hidden.next_polled = 0;
    hidden.client_count = hidden.accepted = hidden.last_turn = 0;
    machine = (struct machine){
        .settings = settings_standard(), .now_ms = MACHINE_START_MS, .stale_error = EAGAIN};
    machine.stdin_end = machine_open();
    machine.stdout_end = machine_open();
    assert_int_equal(machine_open()->fd, EPOLL_FD);
    machine.signals = machine_open();
    machine.keeper = machine_open();
    machine.kit = (struct broker_kit){EPOLL_FD, machine.signals->fd,        machine.keeper->fd, -1,
                                      -1,       .max_descriptors = 1 << 16, .pid = 77};
    test_defer(machine_stop);
}

void machine_offer_socket(void)
{
    machine.listener = machine_open();
    machine.kit.listener = machine.listener->fd;
}

void machine_listen(void)
{
    machine_offer_socket();
    machine.settings.listen = "somewhere";
}

void machine_keep_log(void)
{
    machine.log = machine_open();
    machine.log->is_linked = true;
    machine.kit.log = machine.log->fd;
    machine.settings.audit_log = "the.log";
}

void machine_say(struct end *end, struct span bytes)
{
    machine_send(end, bytes);
    machine_run(0);
}

void machine_end_input(struct end *end)
{
    end->is_ended = true;
    machine_run(0);
}

void machine_signal(int signal)
{
    raise_signal(signal);
    machine_run(0);
}

void machine_exit(struct child *child, int status)
{
    end_child(child, status);
    machine_run(0);
}

struct end *machine_add_client(void)
{
    struct end *end = hidden.clients[hidden.client_count++] = machine_open();
    end->is_open = false;
    return end;
}

struct end *machine_connect(void)
{
    struct end *end = machine_add_client();
    machine_run(0);
    return end;
}
