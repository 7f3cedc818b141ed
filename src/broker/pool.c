#include "broker/pool.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

enum {
    RETRY_FOR_RUN_MS = 50, /* a run that finds the sandbox failing gets an attempt of its own */
    REFILL_MS = 3,         /* while a spare is left, no clone competes with a run this young */
};

void pool_open(struct pool *pool)
{
    pool->template.control.fd = -1;
    launch_reset_description(pool);
}

static bool is_spare(const struct executor *executor, struct launch_request request)
{
    return !executor->owner && executor->state <= EXECUTOR_READY &&
           memcmp(&executor->request, &request, sizeof request) == 0;
}

static struct executor *add_executor(struct pool *pool, struct launch_request request)
{
    struct executor **last = &pool->executors;
    while (*last)
        last = &(*last)->next;
    *last = malloc(sizeof **last);
    if (*last)
        **last = (struct executor){.pool = pool, .request = request, .channel.fd = -1};
    return *last;
}

struct executor *pool_claim(struct pool *pool, const struct limits *limits, void *owner)
{
    struct launch_request request = config_launch_request(limits);
    struct executor *best = NULL;
    for (struct executor *executor = pool->executors; executor; executor = executor->next)
        if (is_spare(executor, request) && (!best || executor->state > best->state))
            best = executor;
    if (!best)
        best = add_executor(pool, request);
    if (best)
        best->owner = owner;

    uint64_t soon = loop_now_ms() + RETRY_FOR_RUN_MS;
    if (pool->retry_ms > soon)
        pool->retry_ms = soon;
    pool->is_closed |= pool->config->one_shot;
    pool->refill_ms = loop_now_ms() + REFILL_MS;
    return best;
}

void pool_release(struct executor *executor)
{
    executor->owner = NULL;
    if (executor->state > EXECUTOR_READY)
        launch_undo(executor, EXECUTOR_GONE);
}

void pool_reap(struct pool *pool)
{
    int status;
    struct rusage final;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &final)) > 0;) {
        /* The death of a template or a spare is noticed on its socket. */
        for (struct executor *executor = pool->executors; executor; executor = executor->next) {
            if (executor->state == EXECUTOR_USED && executor->child.pid == pid) {
                child_kill(&executor->child);
                executor->state = EXECUTOR_EXITED;
                executor->status = status;
                executor->final = final;
            }
        }
    }
}

static bool has_ready_spare(const struct pool *pool)
{
    for (const struct executor *executor = pool->executors; executor; executor = executor->next)
        if (!executor->owner && executor->state == EXECUTOR_READY)
            return true;
    return false;
}

bool pool_is_healthy(const struct pool *pool)
{
    return has_ready_spare(pool) || pool->failure[0] == '\0';
}

static void wake_owners(struct pool *pool)
{
    for (struct executor *executor = pool->executors; executor; executor = executor->next)
        if (executor->owner && executor->state >= EXECUTOR_READY &&
            executor->state != EXECUTOR_USED)
            pool->wake(executor->owner);
}

/* Two spares let one be made while the other is used. More runs at once call for more. */
static size_t count_wanted_spares(const struct pool *pool)
{
    if (pool->is_closed)
        return 0;
    if (pool->config->template_runs == 1)
        return 1;
    size_t count = 2;
    for (const struct executor *executor = pool->executors; executor; executor = executor->next)
        count += executor->owner != NULL;
    return count < POOL_MAX_SPARES ? count : POOL_MAX_SPARES;
}

/* Frees what nobody will use, and returns the number of spares that are left. */
static size_t sweep(struct pool *pool, struct launch_request standard)
{
    size_t spares = 0;
    for (struct executor **link = &pool->executors; *link;) {
        struct executor *executor = *link;
        bool stays = is_spare(executor, standard) && spares < POOL_MAX_SPARES;
        spares += stays;
        if (stays || executor->owner || executor->state == EXECUTOR_CLONING) {
            link = &executor->next;
        } else {
            *link = executor->next;
            launch_undo(executor, EXECUTOR_GONE);
            free(executor);
        }
    }
    return spares;
}

/* A run that waits goes before a spare. */
static struct executor *find_wanted(const struct pool *pool)
{
    struct executor *found = NULL;
    for (struct executor *executor = pool->executors; executor; executor = executor->next)
        if (executor->state == EXECUTOR_WANTED && (!found || (executor->owner && !found->owner)))
            found = executor;
    return found;
}

static bool launch_is_overdue(struct pool *pool)
{
    for (const struct executor *executor = pool->executors; executor; executor = executor->next)
        if (executor->state == EXECUTOR_CONFINING && loop_is_due(pool->loop, executor->due_ms))
            return true;
    return pool->template.control.fd >= 0 && loop_is_due(pool->loop, pool->template.due_ms);
}

static void launch_next(struct pool *pool)
{
    struct executor *wanted = find_wanted(pool);
    if (pool->template.control.fd < 0) {
        bool is_needed = wanted || !(pool->is_closed || pool->config->one_shot);
        if (is_needed && loop_is_due(pool->loop, pool->retry_ms))
            launch_template(pool);
    } else if (wanted && pool->template.is_ready && pool->template.due_ms == LOOP_NEVER) {
        if (wanted->owner || !has_ready_spare(pool) || loop_is_due(pool->loop, pool->refill_ms))
            launch_executor(pool, wanted);
    }
    if (launch_is_overdue(pool))
        launch_fail(pool, true, "set-up took too long. Check the load and any --preload module.");
}

void pool_tend(struct pool *pool)
{
    struct launch_request standard = config_launch_request(&pool->config->limits);
    unsigned strikes;
    do { /* a failure on the way leaves owners to wake, and a retry to schedule */
        strikes = pool->strikes;
        wake_owners(pool);
        size_t spares = sweep(pool, standard);
        while (spares < count_wanted_spares(pool) && add_executor(pool, standard))
            spares++;
        if (spares == 0 && !pool->has_settled)
            launch_fail(pool, true, RPC_NO_MEMORY);
        launch_next(pool);
    } while (pool->strikes != strikes);
}

/* An executor that we never heard of exits when its channel closes. */
void pool_close(struct pool *pool)
{
    launch_stop_template(pool);
    for (struct executor *executor = pool->executors; executor; executor = executor->next) {
        executor->owner = NULL;
        launch_undo(executor, EXECUTOR_GONE);
    }
    sweep(pool, (struct launch_request){0});
    buffer_free(&pool->description);
    sigset_t exits;
    sigemptyset(&exits);
    sigaddset(&exits, SIGCHLD);
    /* Not for ever: a shell that became the broker may have left it a child of its own. */
    const struct timespec patience = {.tv_nsec = 500000000};
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) >= 0;)
        if (pid == 0 && sigtimedwait(&exits, NULL, &patience) < 0)
            return;
}
