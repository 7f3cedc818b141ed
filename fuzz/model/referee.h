/*
 * Judges a connection from outside. It is told all that the orchestrator, the executor and the host
 * do, reads all that the connection sends, and aborts when the protocol's promises are broken.
 * It never looks inside a run. All that it knows of one is forgotten when the next begins, so
 * whatever leaks from one run into another is a violation.
 */
#pragma once

#include "model/message.h"
#include "run/connection.h"
#include "wire/frame.h"

enum {
    REFEREE_MAX_BYTES = 1 << 22 /* from the executors of one connection */
};

struct judged_call {
    struct judged_call *next;
    struct message request;
    enum {
        CALL_ASKED,
        CALL_FORWARDED,
        CALL_CLOSED
    } state;
    bool is_allowed;
    struct span outer_id;
    const struct message *answer; /* which the executor is owed now */
};

struct judged_stream {
    struct tape printed, streamed;
    size_t settled; /* of `printed`: what the connection has certainly taken in */
};

struct judged_run {
    struct message request;
    struct limits limits;
    bool is_open; /* acquired, and not yet answered */
    bool is_ready, has_program, is_signalled, is_killed, is_released, is_recorded;
    uint64_t acquired_ms, ready_ms, signalled_ms;
    uint64_t least_spent_ms, most_spent_ms; /* of the timeout */
    struct usage usage;
    size_t earlier_failures; /* of allocations */

    struct frame_parser parser;
    struct tape frame;
    bool is_finished;     /* the executor has said something that must end the run */
    struct message claim; /* its result, if that was one */
    struct judged_stream streams[2];
    struct judged_call *calls, **calls_end;
    size_t asked, outstanding, recorded;
    size_t counted;        /* `asked`, as it was before this event */
    size_t read_inward;    /* of what is pending for the executor */
    enum fault_code verdict; /* why it was signalled */
    enum fault_code recorded_code;
};

struct referee {
    struct connection *connection;
    uint64_t now_ms;
    size_t read_outward; /* of what is pending for the orchestrator */
    double last_call_id;
    struct judged_run run;

    /* About the event under way. */
    struct event {
        struct message message; /* from the orchestrator */
        bool owes_reply;
        enum fault_code lost;  /* why a message was lost, if one was */
        enum fault_code cause; /* what the event may end the run with */
        bool must_end;
    } event;
};

void referee_init(struct referee *referee, struct connection *connection);

/* Before an event, if it is one of these. */
void referee_expect_message(struct referee *referee, struct span bytes);
void referee_expect_loss(struct referee *referee, enum fault_code code);
void referee_expect_bytes(struct referee *referee, struct span bytes);
void referee_expect_end(struct referee *referee, enum fault_code code);
void referee_pass_time(struct referee *referee, uint64_t ms, bool until_tick);

/* After every event. */
void referee_settle(struct referee *referee);

/* After a tick has been settled. `usage` is the truth, which the tick must have measured. */
void referee_check_timers(const struct referee *referee, const struct usage *usage,
                          bool is_visible);

/* From the host's functions of the same names. */
void referee_acquire(struct referee *referee, struct span id, struct span code,
                     const struct limits *limits);
void referee_signal(struct referee *referee, bool kill);
void referee_release(struct referee *referee);
void referee_record_end(struct referee *referee, const struct end_record *record);

/* ending.c, for referee.c. */
void referee_check_terminal(struct referee *referee, const struct message *response);
