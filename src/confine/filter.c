/*
 * Turns the policy into two seccomp filters, of which the kernel applies the stricter verdict.
 * The rules hold every row that refuses, and allow the rest. The gate passes what some row matches,
 * and says ENOSYS to the rest. One filter won't do: libseccomp can't say "allow, except when".
 */
#include "confine/policy.h"
#include "confine/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The denylist's gate. Nobody has judged the calls that are newer than the policy. */
static const struct sock_filter newest_call_gate[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, POLICY_NEWEST_CALL, 0, 1),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
};

/* libseccomp returns errno, negated. */
static bool check(struct confinement *confinement, int result, const char *subject)
{
    errno = -result;
    return result == 0 || step_fail(confinement, "libseccomp", subject);
}

static int add_rule(scmp_filter_ctx context, uint32_t action, const char *name,
                    const struct policy_row *row)
{
    int call = seccomp_syscall_resolve_name(name);
    if (call == __NR_SCMP_ERROR)
        return -ENOSYS;
    struct scmp_arg_cmp test = {row->when.argument, SCMP_CMP_NE, row->when.value, 0};
    if (row->when.test == POLICY_MASKED_EQUAL)
        test = (struct scmp_arg_cmp){test.arg, SCMP_CMP_MASKED_EQ, row->when.mask, row->when.value};
    return seccomp_rule_add_array(context, action, call, row->when.test != POLICY_ALWAYS, &test);
}

static bool add_row(struct confinement *confinement, scmp_filter_ctx context, uint32_t action,
                    const struct policy_row *row)
{
    for (struct cursor names = cursor_over(span_of_string(row->calls)); cursor_left(&names) > 0;) {
        struct span word = cursor_take_until(&names, ' ');
        cursor_accept(&names, ' ');
        char name[32];
        snprintf(name, sizeof name, "%.*s", (int)word.size, (const char *)word.bytes);
        if (!check(confinement, add_rule(context, action, name, row), name))
            return false;
    }
    return true;
}

static bool add_rows(struct confinement *confinement, scmp_filter_ctx context, bool is_gate)
{
    for (const struct policy_row *row = policy_rows; row < policy_rows + policy_row_count; row++) {
        uint32_t refusal = row->action == POLICY_KILL ? SCMP_ACT_KILL_PROCESS
                                                      : SCMP_ACT_ERRNO((uint32_t)row->error);
        if ((is_gate || row->action != POLICY_ALLOW) &&
            !add_row(confinement, context, is_gate ? SCMP_ACT_ALLOW : refusal, row))
            return false;
    }
    return true;
}

static int configure(scmp_filter_ctx context, uint32_t architecture)
{
    enum {
        BINARY_TREE = 2
    };
    int result = 0;
    if (architecture != seccomp_arch_native() &&
        (result = seccomp_arch_add(context, architecture)) == 0)
        result = seccomp_arch_remove(context, SCMP_ARCH_NATIVE);
    if (result == 0)
        result = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    return result == 0 ? seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, BINARY_TREE) : result;
}

/* libseccomp 2.5 exports only to a descriptor. The largest filter, 32 KiB, fits in a pipe. */
static bool export(struct confinement *confinement, scmp_filter_ctx context, struct filter *filter)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return step_fail(confinement, "pipe", "");
    bool exported = check(confinement, seccomp_export_bpf(context, ends[1]), "export");
    ssize_t size = read(ends[0], filter->code, sizeof filter->code);
    close(ends[0]);
    close(ends[1]);
    filter->length = (unsigned short)(size > 0 ? (size_t)size / sizeof filter->code[0] : 0);
    return exported;
}

static bool compile(struct confinement *confinement, uint32_t architecture, bool is_gate)
{
    scmp_filter_ctx context = seccomp_init(is_gate ? SCMP_ACT_ERRNO(ENOSYS) : SCMP_ACT_ALLOW);
    bool compiled =
        check(confinement, context ? configure(context, architecture) : -ENOMEM, "") &&
        add_rows(confinement, context, is_gate) &&
        export(confinement, context, is_gate ? &confinement->gate : &confinement->rules);
    seccomp_release(context);
    return compiled;
}

bool filter_compile_for(struct confinement *confinement, uint32_t architecture)
{
    memcpy(confinement->gate.code, newest_call_gate, sizeof newest_call_gate);
    confinement->gate.length = COUNT_OF(newest_call_gate);
    return compile(confinement, architecture, false) &&
           (confinement->settings.denylist || compile(confinement, architecture, true));
}

bool filter_compile(struct confinement *confinement)
{
    return filter_compile_for(confinement, seccomp_arch_native());
}

static bool load(struct confinement *confinement, struct filter *filter)
{
    struct sock_fprog program = {filter->length, filter->code};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0 ||
           step_fail(confinement, "seccomp", "");
}

/* The gate comes second, because it doesn't pass seccomp itself. */
bool filter_load(struct confinement *confinement)
{
    return load(confinement, &confinement->rules) && load(confinement, &confinement->gate);
}
