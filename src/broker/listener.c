/* The listening socket: who may connect, and how many. */
#include "broker/log.h"
#include "broker/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_TOKEN_FILE = 4096,
    MAX_UNOPENED = 1024, /* peers in their handshake, or closing */
    ACCEPTS_PER_TURN = 8,
    PAUSE_MS = 100,
    DESCRIPTORS_PER_EXECUTOR = 3,
    OWN_DESCRIPTORS = 16,
};

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static bool parse_token(struct listener *listener, struct span text)
{
    struct cursor cursor = cursor_over(text);
    if (text.size >= 3 && memcmp(text.bytes, "\xef\xbb\xbf", 3) == 0)
        cursor_take(&cursor, 3);
    while (cursor.size > cursor.at && is_blank(cursor.bytes[cursor.size - 1]))
        cursor.size--;
    while (cursor_left(&cursor) > 0 && is_blank(cursor.bytes[cursor.at]))
        cursor.at++;
    size_t start = cursor.at;
    while (cursor_peek(&cursor) >= ' ' && cursor_peek(&cursor) <= '~')
        cursor.at++;
    listener->token = http_token_from(cursor_since(&cursor, start));
    return cursor.at > start && cursor_left(&cursor) == 0;
}

static bool read_token(struct listener *listener, const char *path)
{
    uint8_t text[MAX_TOKEN_FILE + 1];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = -1;
    size_t size = 0;
    while (fd >= 0 && (got = read(fd, text + size, sizeof text - size)) > 0)
        size += (size_t)got;
    if (got < 0)
        return log_line("--token-file %s: %s", path, strerror(errno));
    close(fd);
    bool is_valid = size <= MAX_TOKEN_FILE && parse_token(listener, (struct span){text, size});
    explicit_bzero(text, sizeof text);
    return is_valid || log_line("--token-file %s: it must hold one line of printable ASCII, "
                                "neither empty nor above 4096 bytes",
                                path);
}

static void name_address(const struct sockaddr_storage *address, char text[PEER_ADDRESS_SIZE])
{
    char host[INET6_ADDRSTRLEN] = "?", port[8] = "?";
    getnameinfo((const struct sockaddr *)address, sizeof *address, host, sizeof host, port,
                sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(text, PEER_ADDRESS_SIZE, address->ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host,
             port);
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static struct addrinfo *resolve(const char *where)
{
    const char *colon = strrchr(where, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    if (digits == 0 || colon == where || colon[1 + digits] ||
        strtoul(colon + 1, NULL, 10) > 65535) {
        log_line("--listen %s: expected HOST:PORT, as in 127.0.0.1:8080 or [::1]:8080", where);
        return NULL;
    }
    char host[256];
    int brackets = where[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof host, "%.*s", (int)(colon - where) - 2 * brackets, where + brackets);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *found = NULL;
    int error = getaddrinfo(host, colon + 1, &hints, &found);
    if (error != 0)
        log_line("--listen %s: %s", where, gai_strerror(error));
    return error == 0 ? found : NULL;
}

static bool bind_socket(struct broker *broker, const struct addrinfo *address)
{
    const struct config *config = broker->config;
    if (!is_loopback(address->ai_addr) && !config->token_file && !config->no_auth)
        return log_line("--listen %s is beyond loopback: give --token-file, or --no-auth behind an "
                        "authenticated endpoint",
                        config->listen);
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), on = 1;
    struct sockaddr_storage bound = {0};
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}) != 0)
        return log_line("--listen %s: %s", config->listen, strerror(errno));
    broker->listener.socket.fd = fd;
    name_address(&bound, broker->listener.address);
    return true;
}

/* Connections never take the descriptors that runs need, nor open ones those of a handshake. */
static void budget_descriptors(struct broker *broker)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
        limit.rlim_cur = limit.rlim_max;
    size_t kept =
        OWN_DESCRIPTORS + DESCRIPTORS_PER_EXECUTOR * (broker->config->max_runs + POOL_MAX_SPARES);
    size_t peers =
        limit.rlim_cur > kept + limit.rlim_cur / 4 ? limit.rlim_cur - kept : limit.rlim_cur / 4;
    size_t open = peers - peers / 8;
    broker->listener.max_peers = peers;
    broker->listener.max_open =
        open < broker->config->max_connections ? open : broker->config->max_connections;
    if (open < broker->config->max_connections)
        log_line("the descriptor limit allows only %zu connections; raise it (ulimit -n)", open);
}

/* A closing peer may have a terminal response queued. */
static bool is_owed_more(const struct peer *peer, const struct peer *other)
{
    return outbox_pending(&peer->connection.to_peer).size >
           outbox_pending(&other->connection.to_peer).size;
}

/* The oldest goes, so a real client, whose handshake is quick, gets in however many dawdle. */
static bool evict_unopened(struct broker *broker)
{
    struct peer *oldest = NULL;
    for (struct peer *peer = broker->peers; peer; peer = peer->next)
        if (peer->state != PEER_OPEN && !(oldest && is_owed_more(peer, oldest)))
            oldest = peer;
    if (!oldest)
        return false;
    oldest->state = PEER_GONE;
    peer_settle(oldest);
    return true;
}

static bool accept_peer(struct broker *broker)
{
    struct listener *listener = &broker->listener;
    struct sockaddr_storage address = {0};
    int fd = accept4(listener->socket.fd, (struct sockaddr *)&address, &(socklen_t){sizeof address},
                     SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN && errno != ECONNABORTED)
            listener->paused_until_ms = loop_now_ms() + PAUSE_MS;
        return false;
    }
    if (broker->peer_count >= listener->max_peers ||
        broker->peer_count - broker->open_count >= MAX_UNOPENED)
        evict_unopened(broker);
    char name[PEER_ADDRESS_SIZE];
    name_address(&address, name);
    socket_open(broker, fd, name);
    return true;
}

static void handle_listener(void *self, uint32_t events)
{
    (void)events;
    struct broker *broker = self;
    int accepted = 0;
    while (accepted < ACCEPTS_PER_TURN && accept_peer(broker))
        accepted++;
    /* Out of descriptors although someone waits: a dawdler makes way. */
    if (accepted == 0 && (errno == EMFILE || errno == ENFILE) && evict_unopened(broker))
        broker->listener.paused_until_ms = 0;
}

bool listener_open(struct broker *broker)
{
    const struct config *config = broker->config;
    if (config->token_file && !read_token(&broker->listener, config->token_file))
        return false;
    struct addrinfo *addresses = resolve(config->listen);
    if (!addresses)
        return false;
    broker->listener.socket = (struct watch){-1, handle_listener, broker, 0};
    bool is_bound = bind_socket(broker, addresses);
    freeaddrinfo(addresses);
    if (is_bound)
        budget_descriptors(broker);
    return is_bound;
}

void listener_tend(struct broker *broker)
{
    struct listener *listener = &broker->listener;
    if (listener->socket.fd < 0)
        return;
    bool accepts = loop_is_due(&broker->loop, listener->paused_until_ms);
    if (!loop_watch(&broker->loop, &listener->socket, accepts ? EPOLLIN : 0))
        loop_is_due(&broker->loop, loop_now_ms() + PAUSE_MS); /* to try again */
}
