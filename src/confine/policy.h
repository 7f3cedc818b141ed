/*
 * The system call policy, as constant data. A call's verdict is that of the first row that matches
 * it. A call that matches none gets ENOSYS, except under `--syscalls denylist`, where it is allowed
 * unless it is newer than POLICY_NEWEST_CALL. A call through another ABI kills.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The last call of Linux 6.1. From 424 on, all architectures number their calls alike. */
enum {
    POLICY_NEWEST_CALL = 450
};

enum policy_action {
    POLICY_KILL,
    POLICY_ERRNO, /* with 0 the call seems to succeed, and does nothing */
    POLICY_ALLOW,
};

enum policy_test {
    POLICY_ALWAYS,
    POLICY_MASKED_EQUAL,
    POLICY_NOT_EQUAL, /* in all 64 bits, so stray high bits make it match; never on an allow */
};

struct policy_row {
    const char *calls; /* names, between spaces; one that an architecture lacks is left out */
    enum policy_action action;
    int error;
    struct {
        enum policy_test test;
        unsigned argument;
        uint64_t mask, value;
    } when;
    const char *reason;
};

extern const struct policy_row policy_rows[];
extern const size_t policy_row_count;
