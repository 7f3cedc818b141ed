/* The listening socket, and how many peers it lets in. */
#pragma once

#include "broker/broker.h"
#include "broker/peer.h"

struct listener {
    struct port socket; /* its fd is -1 if there is none, or once the broker is stopping */
    size_t most_peers;
    uint64_t paused_until_ms;
};

/* Shares the descriptors out between runs and peers, and says where it listens. */
void listener_open(struct listener *listener, struct peers *peers, const struct broker_kit *kit);

void listener_tend(struct listener *listener, struct peers *peers);
