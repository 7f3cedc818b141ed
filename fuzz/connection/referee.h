/*
 * Judges a connection against a model of the protocol. It is told all that the orchestrator, the
 * executor and the clock do, works out what must follow, reads all that the connection sends, and
 * aborts at any difference. All that it knows of a run or a step is forgotten when the next begins,
 * so whatever leaks from one into another is a violation.
 */
#pragma once

#include "broker/audit.h"
#include "model/message.h"

enum {
    REFEREE_MAX_BYTES = 1 << 22 /* from the executors of one connection */
};

/* A tool call or a transfer, from the executor's request until it has the answer. */
struct judged_call {
    struct judged_call *next;
    struct message request;
    enum {
        CALL_UNLOGGED,
        CALL_TO_FORWARD,
        CALL_FORWARDED,
        CALL_TO_ANSWER,
        CALL_ANSWERED,
    } state;
    bool is_tool, is_recorded;
    uint64_t outer_id, began_ms, answer_bytes;
    const char *outcome;
    struct message answer;   /* that the executor is owed, unless it is owed an error */
    enum fault_code failure; /* that error */
};

struct judged_stream {
    struct tape printed, streamed;
    size_t settled; /* of `printed`: what the connection has certainly taken in */
};

/* An `execute` or a `step`. Between two steps it has only the session's limits, and CPU time. */
struct judged_program {
    struct message request; /* its id is NULL if there is none */
    struct limits limits;
    bool is_delivered;
    struct usage usage;
    uint64_t spent_ms; /* of the timeout */
    struct message claim;
    struct judged_stream streams[2];
};

enum stage {
    STAGE_NONE,
    STAGE_QUEUED,
    STAGE_STARTING,
    STAGE_IDLE,
    STAGE_RUNNING,
    STAGE_INTERRUPTED,
    STAGE_ENDING,
};

struct judged_run {
    enum stage stage;
    struct message request;
    struct limits limits;
    struct subject subject;
    bool is_session, holds_executor, is_seen_stopped;
    uint64_t due_ms, life_ms;
    uint64_t watched_ms; /* the last tick or change of stage */
    enum fault_code verdict;
    struct usage earlier;    /* of the steps that are answered */
    size_t earlier_failures; /* of allocations */

    struct frame_parser parser;
    struct tape frame;
    size_t read_inward; /* of what is pending for the executor */
    struct judged_call *calls;
    size_t outstanding;
    uint64_t transfer_bytes;
    struct judged_program program;
};

struct referee {
    struct connection *connection;
    bool is_full[2]; /* others have the place of a run, and that of a session */
    uint64_t now_ms;
    size_t read_outward; /* of what is pending for the orchestrator */
    uint64_t last_call_id;
    struct judged_run run;

    /* What the event under way must lead to. Each is cleared when it has happened. */
    struct event {
        struct message message; /* from the orchestrator */
        bool owes_reply, owes_ready, ends_step, ends_run;
        int signal;
        enum fault_code old_verdict;
        bool owes_record; /* of the answer that has just left, which these describe */
        struct outcome outcome;
    } event;
};

static inline bool referee_has_executor(const struct referee *referee)
{
    return referee->run.stage >= STAGE_IDLE;
}

/* The referee_expect functions come before an event, and the referee_on functions from the fakes.
 */

/* referee.c: requests, and all that is sent. */
void referee_init(struct referee *referee, struct connection *connection);
void referee_expect_message(struct referee *referee, struct span bytes);
void referee_expect_loss(struct referee *referee, enum fault_code code);
void referee_on_program(struct referee *referee, struct subject subject,
                        const struct request *request, enum fault_code refusal);
void referee_read_outward(struct referee *referee);
void referee_settle(struct referee *referee); /* after every event */

/* messages.c: what the executor says, and its calls. This takes bytes up to a message's end. */
struct span referee_expect_bytes(struct referee *referee, struct cursor *input);
void referee_expect_answer(struct referee *referee, struct span id, const struct message *answer);
void referee_expect_failures(struct judged_run *run, enum fault_code code, const char *outcome);
void referee_on_call(struct referee *referee, struct subject subject, const struct call *call,
                     bool is_logged);
void referee_on_call_end(struct referee *referee, struct subject subject, const struct call *call);
void referee_check_call(struct referee *referee, const struct message *message);
void referee_check_answer(struct judged_run *run, const struct message *message);

/* stages.c: the executor's life, the clocks and the limits. */
void referee_enter(struct referee *referee, enum stage stage, int signal, uint64_t span_ms);
void referee_expect_end(struct referee *referee, enum fault_code code);
void referee_expect_interrupt(struct referee *referee, enum fault_code code);
void referee_expect_hang_up(struct referee *referee);
void referee_expect_exit(struct referee *referee, int signal, struct reading reading);
void referee_expect_tick(struct referee *referee, struct reading reading);
void referee_pass_time(struct referee *referee, uint64_t ms);
void referee_on_claim(struct referee *referee, struct launch_request request);
void referee_on_ready(struct referee *referee);
void referee_on_reading(struct referee *referee, struct reading reading);
void referee_on_signal(struct referee *referee, int signal);
void referee_on_release(struct referee *referee, struct reading truth);
void referee_check_timers(const struct referee *referee);

/* Has an allocation failed during this run? It may then end at any time, with that reason. */
bool referee_is_starved(const struct referee *referee);

/* ending.c: the one answer to a step, and the one terminal response to a run. */
void referee_check_ending(struct referee *referee, const struct message *response);
void referee_on_outcome(struct referee *referee, struct subject subject,
                        const struct outcome *outcome, uint64_t transfer_bytes);
void referee_forget_program(struct judged_run *run);
