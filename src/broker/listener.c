#include "broker/listener.h"

#include "broker/log.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

enum {
    MAX_UNOPENED = 1024, /* peers in their handshake, or closing */
    ACCEPTS_PER_TURN = 8,
    PAUSE_MS = 100,
    OWN_DESCRIPTORS = 16,
};

/* getnameinfo won't do: for an address with a scope it would make a socket. */
static void name_address(const struct sockaddr_storage *address, char text[PEER_ADDRESS_SIZE])
{
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
    char host[INET6_ADDRSTRLEN];
    if (address->ss_family == AF_INET)
        snprintf(text, PEER_ADDRESS_SIZE, "%s:%d",
                 inet_ntop(AF_INET, &four->sin_addr, host, sizeof host), ntohs(four->sin_port));
    else if (address->ss_family == AF_INET6)
        snprintf(text, PEER_ADDRESS_SIZE, "[%s]:%d",
                 inet_ntop(AF_INET6, &six->sin6_addr, host, sizeof host), ntohs(six->sin6_port));
    else
        snprintf(text, PEER_ADDRESS_SIZE, "socket");
}

/* Connections never take the descriptors that runs need, nor open ones those of a handshake. */
void listener_open(struct listener *listener, struct peers *peers, const struct broker_kit *kit)
{
    const struct settings *settings = peers->service->settings;
    uint64_t all = kit->max_descriptors;
    uint64_t kept =
        OWN_DESCRIPTORS +
        LAUNCH_DESCRIPTORS * (settings->max_runs + settings->max_sessions + POOL_MAX_SPARES);
    listener->most_peers = all > kept + all / 4 ? all - kept : all / 4;
    peers->most_open =
        MIN(listener->most_peers - listener->most_peers / 8, settings->max_connections);
    if (!settings->listen)
        return;
    if (peers->most_open < settings->max_connections)
        log_line("the descriptor limit allows only %zu connections; raise it (ulimit -n)",
                 peers->most_open);
    char address[PEER_ADDRESS_SIZE];
    name_address(&kit->address, address);
    log_line("listening on %s", address);
}

static void accept_peers(struct listener *listener, struct peers *peers)
{
    for (int count = 0; count < ACCEPTS_PER_TURN; count++) {
        struct sockaddr_storage address = {0};
        int fd = kernel_accept(listener->socket.fd, &address);
        if (fd < 0) {
            /* No descriptor is left for a waiting client, so drop the oldest unfinished handshake.
             */
            bool is_short = count == 0 && (errno == EMFILE || errno == ENFILE);
            if (errno != EAGAIN && errno != ECONNABORTED && !(is_short && peer_evict(peers)))
                listener->paused_until_ms = peers->service->loop.now_ms + PAUSE_MS;
            return;
        }
        char name[PEER_ADDRESS_SIZE];
        name_address(&address, name);
        bool is_tcp = peers->service->settings->listen != NULL;
        bool is_crowded = peers->count >= listener->most_peers ||
                          peers->count - peers->open_count >= MAX_UNOPENED;
        if ((is_crowded && !peer_evict(peers)) ||
            (!is_tcp && peers->open_count >= peers->most_open))
            kernel_close(&fd);
        else if (!peer_add(peers, is_tcp ? PEER_TCP : PEER_UNIX, fd, name))
            return;
    }
}

void listener_tend(struct listener *listener, struct peers *peers)
{
    struct loop *loop = &peers->service->loop;
    if (loop_take_events(&listener->socket))
        accept_peers(listener, peers);
    if (listener->socket.fd >= 0 &&
        !loop_watch(loop, &listener->socket,
                    loop_is_due(loop, listener->paused_until_ms) ? EPOLLIN : 0))
        loop_is_due(loop, loop->now_ms + PAUSE_MS); /* to try again */
}
