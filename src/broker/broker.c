#include "broker/broker.h"

#include "broker/log.h"
#include "broker/peer.h"
#include "broker/privilege.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void settle_peers(void *self)
{
    struct broker *broker = self;
    for (struct peer *peer = broker->peers, *next; peer; peer = next) {
        next = peer->next;
        peer_settle(peer);
    }
}

static void stop(struct broker *broker, bool drain)
{
    drain &= !broker_is_stopping(broker);
    broker->stop_ms = loop_now_ms() + (drain ? broker->config->drain_ms : 0);
    broker->pool.is_closed = true;
    loop_close_watch(&broker->loop, &broker->listener.socket);
    settle_peers(broker);
}

static void handle_signal(void *self, uint32_t events)
{
    (void)events;
    struct broker *broker = self;
    struct signalfd_siginfo signal;
    if (read(broker->signals.fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGCHLD)
        pool_reap(&broker->pool);
    else if (signal.ssi_signo == SIGHUP)
        audit_reopen(&broker->audit);
    else
        stop(broker, signal.ssi_signo == SIGTERM && !broker->config->one_shot);
}

static bool open_loop(struct broker *broker)
{
    static const int handled[] = {SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&set, handled[i]);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the kernel would reap for us */
    /* A broker that Ctrl-Z had stopped would enforce no limit. */
    static const int ignored[] = {SIGPIPE, SIGXFSZ, SIGTSTP, SIGTTIN, SIGTTOU};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    broker->signals =
        (struct watch){signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), handle_signal, broker, 0};
    return (sigprocmask(SIG_BLOCK, &set, NULL) == 0 &&
            loop_open(&broker->loop, settle_peers, broker) &&
            loop_watch(&broker->loop, &broker->signals, EPOLLIN)) ||
           log_line("event loop: %s", strerror(errno));
}

static void wake_peer(void *peer)
{
    peer_settle(peer);
}

/* Everything that needs the starting user's rights comes before the drop. */
static enum broker_exit start(struct broker *broker)
{
    const struct config *config = broker->config;
    struct pool *pool = &broker->pool;
    if ((config->listen && !listener_open(broker)) ||
        !audit_open(&broker->audit, config->audit_log))
        return BROKER_MISCONFIGURED;
    if (!spawn_prepare(&pool->spawn, config, "template") || !open_loop(broker))
        return BROKER_UNAVAILABLE;
    if (privilege_stage_paths(config))
        spawn_add_setting(&pool->spawn, "staged=1");
    if (config->template_runs != 1)
        spawn_add_setting(&pool->spawn, "common=1");
    if (!privilege_drop(config))
        return config->user ? BROKER_MISCONFIGURED : BROKER_UNAVAILABLE;

    pool->config = config;
    pool->loop = &broker->loop;
    pool->wake = wake_peer;
    pool_open(pool);
    return BROKER_DONE;
}

static void turn(struct broker *broker)
{
    loop_turn(&broker->loop);
    pool_tend(&broker->pool);
}

/* No peer is heard until we know whether the sandbox works, and which Python it has. */
static void serve(struct broker *broker)
{
    pool_tend(&broker->pool);
    while (!broker->pool.has_settled && !broker_is_stopping(broker))
        turn(broker);
    if (broker_is_stopping(broker))
        return;

    if (broker->config->listen)
        log_line("listening on %s", broker->listener.address);
    else if (!stdio_open(broker))
        broker->exit = BROKER_FAILED;
    while (broker->peers || broker->listener.socket.fd >= 0) {
        listener_tend(broker);
        turn(broker);
    }
}

enum broker_exit broker_serve(const struct config *config)
{
    /* Room for a message or two is reused rather than faulted in anew. More goes back. */
    int reused = (int)MIN(2 * config->limits.of[LIMIT_MESSAGE_BYTES] + (1 << 20), 32 << 20);
    mallopt(M_MMAP_THRESHOLD, reused);
    mallopt(M_TRIM_THRESHOLD, 2 * reused);

    struct broker broker = {.config = config, .listener.socket.fd = -1, .stop_ms = LOOP_NEVER};
    broker.exit = start(&broker);
    if (broker.exit != BROKER_DONE)
        return broker.exit;
    audit_event(&broker.audit, "start", (struct audit_subject){0, 0}, NULL, 0);
    serve(&broker);
    pool_close(&broker.pool);
    audit_event(&broker.audit, "stop", (struct audit_subject){0, 0}, NULL, 0);
    return broker.exit;
}
