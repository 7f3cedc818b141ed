/* All that surrounds one job: the two channels, and fakes of the pool, the log and the loop. */
#pragma once

#include "broker/job.h"
#include "connection/referee.h"
#include "support/script.h"

enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_FULL, /* other connections have all places */
    OBSTACLE_LOG,  /* the audit log can't be written */
    OBSTACLE_STOPPING,
    OBSTACLES
};

struct world {
    struct service service;
    struct job job;
    struct inbox inbox;
    struct referee referee;
    struct script script;
    struct tape held; /* frames that are not yet sent */

    enum obstacle obstacle;
    struct ticket rivals[2]; /* for the one place of a run, and that of a session */
    bool is_ticking;

    struct executor *executor;
    struct reading reading;
    struct span unread; /* on its channel */
    bool has_hung_up, is_slow_to_stop;

    uint32_t chunk_size;
    bool is_closed; /* towards the orchestrator */
    size_t most_queued;
};

/* There is one world at a time, since the fakes get no argument of ours. */
struct world *world_open(const struct settings *settings, struct cursor script);
void world_close(struct world *world);

void world_set_obstacle(struct world *world, enum obstacle obstacle);

/* Bytes that the broker wouldn't read now, for back-pressure or any other reason, are not sent. */
void world_send_as_peer(struct world *world, struct span bytes);
void world_send_as_executor(struct world *world, struct span bytes);

/* The job reads these bytes from its executor. None is a hang-up. */
void world_let_read(struct world *world, struct span bytes);

/* After an event: has it judged, and checks the bounds on memory. */
void world_settle(struct world *world);

/* fakes.c */
void fakes_serve(struct world *world);
