/*
 * The whole broker on a machine that the test controls: its clock, its descriptors, a keeper, a
 * template and executors. The broker has a thread, but runs only while the test waits for it.
 */
#pragma once

#include "../support.h"

#include "broker/broker.h"
#include "broker/kernel.h"

#define MACHINE_START_MS 6000000 /* a whole minute */

/* What lies behind one descriptor of the broker's. No number is used twice. */
struct end {
    int fd;
    bool is_open, is_shut, is_linked;
    bool is_ended;       /* after the input comes its end */
    struct outbox input; /* a packet socket has at most one packet waiting */
    struct outbox output;
    size_t room; /* how much more may be written */
    size_t most; /* for one write */
    size_t reads;
    int read_error, write_error, watch_error;
    int enclosed[LAUNCH_DESCRIPTORS];
    uint32_t raised; /* events that are reported besides, such as EPOLLHUP */
    uint32_t watched;
    void *port;
    struct child *child;
};

struct child {
    struct end *channel, *pidfd;
    struct launch_request request;
    const char *status; /* its file in /proc */
    uint64_t cpu_ms;
    bool is_stranger, is_stopped, has_exited, is_reaped;
    int exit_status;
    struct rusage final;
};

/* What a new process says first, if not the usual. An empty text means that it dies. */
#define SAYS_NOTHING "(nothing)"

struct machine {
    /* The test may change these before machine_start. */
    struct settings settings;
    struct broker_kit kit;

    /* And these at any time. */
    const char *template_says, *executor_says;
    bool keeper_is_slow, template_is_slow; /* it answers only when the test makes it */
    bool children_are_strangers, children_ignore_kill;
    bool is_interrupted; /* every wait fails with EINTR */
    bool notes_output;   /* among the events */
    int stale_error;     /* what a read that succeeds leaves in errno */
    int keeper_error, accept_error, next_watch_error, next_write_error;
    size_t lost_descriptors; /* so many of an executor's don't arrive */
    struct sockaddr_storage next_address;

    struct end *stdin_end, *stdout_end, *signals, *keeper, *template, *listener, *log;
    struct child children[300];
    size_t child_count;
    uint64_t now_ms, turns;
    bool has_returned, has_succeeded;

    struct transcript events;     /* requests and signals, as in "template clone kill(0) " */
    struct transcript complaints; /* stderr */
};

extern struct machine machine;

/* Stops the last broker, sees that it has left no descriptor open, and makes all as new. */
void machine_reset(void);

/* Each of these prepares the kit and the settings. */
void machine_listen(void);
void machine_offer_socket(void);
void machine_keep_log(void);

void machine_start(void);

/* Lets the broker work for so long, and then until it has nothing to do at once. */
void machine_run(uint64_t milliseconds);

/* These change the machine, and then let the broker work with no time passing. */
void machine_say(struct end *end, struct span bytes);
void machine_end_input(struct end *end);
void machine_signal(int signal);
void machine_exit(struct child *child, int status);
struct end *machine_connect(void);

/* These only change the machine. */
struct end *machine_open(void);
struct end *machine_add_client(void);
void machine_send(struct end *end, struct span bytes);
void machine_answer_keeper(enum launch_kind kind, int detail);
void machine_answer_clone(void);

#define expect_events(expected) assert_string_equal(take_text(&machine.events), expected)
#define expect_complaints(expected) assert_string_equal(take_text(&machine.complaints), expected)
