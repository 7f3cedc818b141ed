/* A connection whose host makes no system call. The test plays orchestrator, executor and clock. */
#pragma once

#include "support.h"

#include "run/connection.h"

struct fake {
    struct connection connection;
    struct limits limits;

    /* What the host will report. */
    uint64_t now_ms, cpu_ms, rss_kb;
    bool is_blind;
    enum fault_code refusal;

    /* What it was asked for, as in "acquire term release end(-32002) ". */
    struct transcript actions;
    size_t queued_at_release; /* for the orchestrator */
};

/* cmocka's fixtures. A test's state is a struct fake with the standard limits. */
int fake_open(void **state);
int fake_close(void **state);
#define fake_test(name) cmocka_unit_test_setup_teardown(name, fake_open, fake_close)

/* Makes it as new. */
void fake_reset(struct fake *fake);

void from_peer(struct fake *fake, struct span message);
void from_executor(struct fake *fake, struct span message);
struct span frame_of(struct span message);

/* Each takes the next message's text out of an outbox. It is empty if there is none. */
const char *to_peer(struct fake *fake);
const char *to_executor(struct fake *fake);

/* Sends `execute` with the id "r" and these params after `code`, and readies an executor. */
void fake_start(struct fake *fake, const char *more_params);

void fake_call(struct fake *fake, int inner_id, const char *tool);
void fake_print(struct fake *fake, const char *text);
void fake_complete(struct fake *fake);

/* Lets time pass, and then ticks. */
void fake_wait(struct fake *fake, uint64_t milliseconds);

/* The next message has the part. */
#define expect(message, ...)                      \
    do {                                          \
        const char *next = message;               \
        assert_contains(next, json(__VA_ARGS__)); \
    } while (0)
#define expect_none(message) assert_string_equal(message, "")
