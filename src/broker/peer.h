/*
 * One orchestrator: its descriptors, its transport, its connection's state machine and its run's
 * executor. Handlers only feed events in. peer_settle then does whatever has become due.
 */
#pragma once

#include "broker/broker.h"
#include "wire/inbox.h"
#include "wire/websocket.h"

enum {
    PEER_READ_SIZE = 1 << 16
}; /* a turn's share, so that no flood delays the others */

enum peer_state {
    PEER_HANDSHAKE,
    PEER_OPEN,
    PEER_CLOSING, /* what is queued still goes out; input is discarded */
    PEER_GONE,
};

struct transport {
    void (*feed)(struct peer *peer, struct span bytes);
    void (*end_input)(struct peer *peer);
    void (*tend)(struct peer *peer);                        /* timers */
    void (*hang_up)(struct peer *peer, const char *reason); /* leads to PEER_CLOSING */
    void (*finished)(struct peer *peer);                    /* closing, and all has been written */
    void (*free)(struct peer *peer);
};

struct peer {
    struct peer *next;
    struct broker *broker;
    const struct transport *transport;
    enum peer_state state;
    bool is_counted; /* among the open connections, and in the audit log */
    struct watch input;
    struct watch output; /* its fd is -1 if the input's descriptor serves both ways */
    char address[PEER_ADDRESS_SIZE];
    uint64_t due_ms; /* when a handshake or a closing is given up */

    struct connection connection;
    struct audit_subject subject; /* `run` is 0 between runs */
    struct executor *executor;
    uint64_t cpu_before_ms; /* what the executor used before it got the program */
    uint64_t tick_ms;
    uint64_t active_ms; /* the last message or discarded input, or the end of the last run */

    union {
        struct {
            struct inbox inbox;
            int input_flags, output_flags;
        } stdio;
        struct {
            struct http_request *request;
            struct websocket websocket;
            uint64_t heard_ms;
            bool is_pinged, is_shut;
        } socket;
    };
};

/* Takes the descriptors over, unless it returns NULL. */
struct peer *peer_new(struct broker *broker, const struct transport *transport, int input,
                      int output);
void peer_open(struct peer *peer);

/* Ends the run, if any, and leaves PEER_OPEN or PEER_HANDSHAKE. */
void peer_begin_closing(struct peer *peer, const char *reason, uint64_t due_ms);

/* May free the peer, but no other. */
void peer_settle(struct peer *peer);

/* host.c: the state machine's host, and the executor's side of a peer. */
extern const struct host peer_host;
void host_settle_run(struct peer *peer);
MUST_USE bool host_watch_executor(struct peer *peer);

/* The two transports. Each logs or drops what it can't take on. */
MUST_USE bool stdio_open(struct broker *broker);
void socket_open(struct broker *broker, int fd, const char *address);
