/* The broker's side of wire/launch.h: starts templates, asks for executors, and meets failures. */
#include "broker/pool.h"

#include "broker/log.h"
#include "build_config.h"
#include "wire/json.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    TEMPLATE_MS = 60000, /* preloading can be slow */
    EXECUTOR_MS = 10000,
    FREE_STRIKES = 3, /* a process that was merely killed is replaced at once */
    BACK_OFF_MS = 100,
    MAX_DOUBLINGS = 6,
};

void launch_stop_template(struct pool *pool)
{
    child_kill(&pool->template.child);
    loop_close_watch(pool->loop, &pool->template.control);
    pool->template.is_ready = false;
}

void launch_undo(struct executor *executor, enum executor_state next)
{
    child_kill(&executor->child);
    loop_close_watch(executor->pool->loop, &executor->channel);
    executor->state = next;
}

static void note_failure(struct pool *pool, char *reason)
{
    log_make_printable(reason);
    if (!pool->config->one_shot && strcmp(reason, pool->failure) != 0)
        log_line("sandbox unavailable: %s", reason);
    memcpy(pool->failure, reason, strlen(reason) + 1);
    pool->has_settled = true;
    unsigned doublings = pool->strikes < MAX_DOUBLINGS ? pool->strikes : MAX_DOUBLINGS;
    pool->retry_ms = loop_now_ms() + ((uint64_t)BACK_OFF_MS << doublings);
}

void launch_fail(struct pool *pool, bool final, const char *format, ...)
{
    char reason[sizeof pool->failure];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);

    final |= pool->strikes >= FREE_STRIKES;
    if (final)
        note_failure(pool, reason);
    pool->strikes++;
    launch_stop_template(pool);
    for (struct executor *executor = pool->executors; executor; executor = executor->next)
        if (executor->state < EXECUTOR_READY)
            launch_undo(executor, final ? EXECUTOR_FAILED : EXECUTOR_WANTED);
}

static void fail_as_told(struct pool *pool, const char *who, const uint8_t *text, ssize_t size)
{
    if (size > 0)
        launch_fail(pool, true, "%.*s", (int)size, (const char *)text);
    else
        launch_fail(pool, false, "%s died during set-up. Run glovebox doctor.", who);
}

/* An executor says one byte, and then nothing until it has a program. */
static void hear_executor(void *self, uint32_t events)
{
    (void)events;
    struct executor *executor = self;
    struct pool *pool = executor->pool;
    uint8_t text[sizeof pool->failure];
    ssize_t size = recv(executor->channel.fd, text, sizeof text, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    if (executor->state == EXECUTOR_READY) {
        launch_undo(executor, EXECUTOR_WANTED);
        launch_fail(pool, false, "a spare executor died. Run glovebox doctor.");
    } else if (size != 1 || text[0] != LAUNCH_READY) {
        fail_as_told(pool, "an executor", text, size);
    } else {
        executor->state = EXECUTOR_READY;
        pool->failure[0] = '\0';
        pool->strikes = 0;
        pool->has_settled = true;
    }
}

static void receive_executor(struct pool *pool, pid_t pid, int channel)
{
    struct executor *executor = pool->executors;
    while (executor->state != EXECUTOR_CLONING)
        executor = executor->next;
    executor->state = EXECUTOR_CONFINING;
    executor->channel = (struct watch){channel, hear_executor, executor, 0};
    /* One that has died already may have left its reason in the channel. */
    if (!child_adopt(&executor->child, pid) ||
        send(channel, &(uint8_t){LAUNCH_READY}, 1, MSG_DONTWAIT | MSG_NOSIGNAL) != 1)
        shutdown(channel, SHUT_WR);
    if (!loop_watch(pool->loop, &executor->channel, EPOLLIN))
        launch_fail(pool, true,
                    "channel: it did not arrive. Raise the descriptor limit (ulimit -n).");
    else if (++pool->template.clones == pool->config->template_runs)
        launch_stop_template(pool);
}

void launch_reset_description(struct pool *pool)
{
    buffer_free(&pool->description);
    buffer_put(&pool->description, SPAN(",\"version\":\"" BUILD_VERSION "\""));
}

static void receive_description(struct pool *pool, struct span object)
{
    launch_reset_description(pool);
    struct json_walk walk = json_walk_begin(object);
    for (struct span key, value; json_walk_next(&walk, &key, &value);) {
        struct span parts[] = {SPAN(","), key, SPAN(":"), value};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            buffer_put(&pool->description, parts[i]);
    }
    pool->template.is_ready = walk.valid && walk.closer == '}' && !pool->description.failed;
    if (!pool->template.is_ready) {
        launch_reset_description(pool);
        launch_fail(pool, false, "template: its description is too large, or memory is short.");
    }
}

/* `channel` becomes the descriptor that came along, or -1. */
static ssize_t receive_packet(int control, uint8_t packet[LAUNCH_MAX_PACKET], int *channel)
{
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof *channel)];
    struct iovec part = {packet, LAUNCH_MAX_PACKET};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
    ssize_t size = recvmsg(control, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = size > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    *channel = -1;
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof *channel))
        memcpy(channel, CMSG_DATA(rights), sizeof *channel);
    return size;
}

static void hear_template(void *self, uint32_t events)
{
    (void)events;
    struct pool *pool = self;
    uint8_t packet[LAUNCH_MAX_PACKET];
    int channel;
    pid_t pid;
    ssize_t size = receive_packet(pool->template.control.fd, packet, &channel);
    if (size < 0 && errno == EAGAIN)
        return;
    bool was_asked = pool->template.is_ready && pool->template.due_ms != LOOP_NEVER;
    pool->template.due_ms = LOOP_NEVER;

    if (was_asked && size == 1 + sizeof pid && packet[0] == LAUNCH_CLONED) {
        memcpy(&pid, packet + 1, sizeof pid);
        receive_executor(pool, pid, channel);
        return;
    }
    if (channel >= 0)
        close(channel);
    if (!pool->template.is_ready && size > 0 && packet[0] == LAUNCH_READY)
        receive_description(pool, (struct span){packet + 1, (size_t)size - 1});
    else
        fail_as_told(pool, "the template", packet, size);
}

void launch_template(struct pool *pool)
{
    struct template *template = &pool->template;
    *template = (struct template){.control = {-1, hear_template, pool, 0},
                                  .due_ms = loop_now_ms() + TEMPLATE_MS};
    pid_t pid = spawn_template(&pool->spawn, &template->control.fd);
    if (pid < 0 || !child_adopt(&template->child, pid) ||
        !loop_watch(pool->loop, &template->control, EPOLLIN))
        launch_fail(pool, true,
                    "start the template: %s. Check /proc, and the limits on processes and "
                    "descriptors (ulimit -u, -n). In a container, use deploy/seccomp.json.",
                    strerror(errno));
}

/* One request at a time, so the template's next packet is its answer. */
void launch_executor(struct pool *pool, struct executor *executor)
{
    executor->state = EXECUTOR_CLONING;
    executor->due_ms = pool->template.due_ms = loop_now_ms() + EXECUTOR_MS;
    if (send(pool->template.control.fd, &executor->request, sizeof executor->request,
             MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        launch_fail(pool, false, "ask the template: %s. Run glovebox doctor.", strerror(errno));
}
