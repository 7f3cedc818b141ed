/* All that surrounds a connection, without system calls: a fake host, and the two channels. */
#pragma once

#include "model/referee.h"
#include "wire/inbox.h"

struct world {
    struct limits limits;
    struct connection connection;
    struct inbox inbox;
    struct referee referee;

    /* What the host answers when it is asked. */
    struct tape description;
    struct usage usage;
    enum fault_code refusal;
    bool is_hidden; /* the executor's memory */

    uint32_t chunk_size;
    bool has_hung_up; /* the executor */
    bool is_closed;   /* towards the orchestrator */
    size_t events, bytes, most_queued;
};

/* Its `self` is the world. */
extern const struct host world_host;

/* Bytes that the broker wouldn't read now, for back-pressure or any other reason, are not sent. */
void world_send_as_peer(struct world *world, struct span bytes);
void world_send_as_executor(struct world *world, struct span bytes);

/* After an event: has it judged, and checks the bounds on memory. */
void world_settle(struct world *world);

/* False once the connection is closed, or the input has had its share of work. */
bool world_goes_on(const struct world *world);
