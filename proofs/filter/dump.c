/* Prints, as JSON, the policy's rows and the filters that filter_load hands to the kernel. */
#include "confine/policy.h"
#include "confine/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <seccomp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

bool step_fail(struct confinement *confinement, const char *call, const char *subject)
{
    (void)confinement;
    fprintf(stderr, "%s %s: %s\n", call, subject, strerror(errno));
    return false;
}

/* The linker puts this in the place of seccomp(2), so the order of loading is the real one. */
long print_filter(long number, ...) __asm__("__wrap_syscall");
long print_filter(long number, ...)
{
    static const char *comma = "";
    va_list arguments;
    va_start(arguments, number);
    (void)va_arg(arguments, int); /* the operation */
    (void)va_arg(arguments, int); /* its flags */
    const struct sock_fprog *program = va_arg(arguments, const struct sock_fprog *);
    va_end(arguments);

    printf("%s[", comma);
    for (size_t i = 0; i < program->len; i++) {
        struct sock_filter step = program->filter[i];
        printf("%s[%d,%d,%d,%u]", i > 0 ? "," : "", step.code, step.jt, step.jf, step.k);
    }
    printf("]");
    comma = ",";
    return 0;
}

static void print_rows(void)
{
    static const char *const actions[] = {
        [POLICY_KILL] = "kill", [POLICY_ERRNO] = "errno", [POLICY_ALLOW] = "allow"};
    static const char *const tests[] = {
        [POLICY_ALWAYS] = "always", [POLICY_MASKED_EQUAL] = "masked", [POLICY_NOT_EQUAL] = "not"};
    for (size_t i = 0; i < policy_row_count; i++) {
        const struct policy_row *row = &policy_rows[i];
        printf("%s[\"%s\",\"%s\",%d,\"%s\",%u,%" PRIu64 ",%" PRIu64 "]", i > 0 ? "," : "",
               row->calls, actions[row->action], row->error, tests[row->when.test],
               row->when.argument, row->when.mask, row->when.value);
    }
}

int main(int count, char **arguments)
{
    static struct confinement confinement;
    if (count != 3) {
        fprintf(stderr, "usage: dump x86_64|aarch64 allowlist|denylist\n");
        return EXIT_FAILURE;
    }
    confinement.settings.denylist = strcmp(arguments[2], "denylist") == 0;
    printf("{\"newest\":%d,\"rows\":[", POLICY_NEWEST_CALL);
    print_rows();
    printf("],\"filters\":[");
    bool loaded = filter_compile_for(&confinement, seccomp_arch_resolve_name(arguments[1])) &&
                  filter_load(&confinement);
    printf("]}\n");
    return loaded ? EXIT_SUCCESS : EXIT_FAILURE;
}
