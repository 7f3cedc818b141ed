/* Turns the broker's own layers off. */
#include "broker/child.h"
#include "broker/privilege.h"
#include "layers.h"
#include "run/run.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

WRAP(int, fexecve, int fd, char *const arguments[], char *const environment[])
{
    (void)environment;
    char *layers = getenv(LAYERS_VARIABLE);
    char *only_layers[] = {layers ? layers - sizeof LAYERS_VARIABLE : NULL, NULL};
    return __real_fexecve(fd, arguments, is_off("environment") ? environ : only_layers);
}

WRAP(bool, child_measure, const struct child *child, struct usage *usage)
{
    bool is_visible = __real_child_measure(child, usage);
    if (is_off("watchdog"))
        usage->max_rss_kb = 0;
    return is_visible || is_off("watchdog");
}

WRAP(void, child_signal, const struct child *child, int number)
{
    if (!is_off("kill"))
        __real_child_signal(child, number);
}

WRAP(void, child_kill, struct child *child)
{
    if (is_off("kill"))
        child->pid = 0;
    __real_child_kill(child);
}

WRAP(bool, limits_lower, struct limits *limits, struct span object, struct fault *fault)
{
    bool is_lowered = __real_limits_lower(limits, object, fault);
    if (is_off("timeout"))
        limits->of[LIMIT_TIMEOUT_MS] = limits->of[LIMIT_DEADLINE_MS] = INT32_MAX;
    if (is_off("output-cap"))
        limits->of[LIMIT_OUTPUT_BYTES] = limit_rules[LIMIT_OUTPUT_BYTES].most;
    if (is_off("call-cap"))
        limits->of[LIMIT_TOOL_CALLS] = INT32_MAX;
    return is_lowered;
}

/* Without the monitor, a violation is shrugged off. Its call is answered, so that none waits. */
WRAP(void, run_abort, struct connection *connection, enum fault_code code, const char *format, ...)
{
    char message[FAULT_MAX_SIZE];
    va_list arguments;
    va_start(arguments, format);
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    if (code != RPC_PROTOCOL_BROKEN || !is_off("monitor")) {
        __real_run_abort(connection, code, "%s", message);
        return;
    }
    struct run *run = connection->run;
    run->from_executor.parser = (struct frame_parser){.limit = run->from_executor.parser.limit};
    memset(run->calls, 0, sizeof run->calls);
    run->outstanding = 0;
}

static bool write_map(const char *path, const char *text, unsigned id)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written =
        fd >= 0 && (text ? dprintf(fd, "%s", text) : dprintf(fd, "1000 %u 1", id)) > 0;
    close(fd);
    return is_written;
}

static bool pass_capabilities_on(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
    if (syscall(SYS_capget, &header, sets) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].inheritable = sets[i].permitted;
    if (syscall(SYS_capset, &header, sets) != 0)
        return false;
    unsigned long capability = 0;
    while (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0)
        capability++;
    return capability > CAP_SYS_ADMIN;
}

/*
 * The other namespaces need capabilities. So that no test runs as real root, "no user namespace"
 * means that the broker makes one, and shares it with its executors.
 */
WRAP(bool, privilege_drop, const struct config *config)
{
    /* A broker that was root is not dumpable. The matrix holds without that accident. */
    if (!__real_privilege_drop(config) || prctl(PR_SET_DUMPABLE, 1) != 0)
        return false;
    unsigned uid = geteuid(), gid = getegid();
    return !is_off("user-ns") ||
           (unshare(CLONE_NEWUSER) == 0 && write_map("/proc/self/setgroups", "deny", 0) &&
            write_map("/proc/self/uid_map", NULL, uid) &&
            write_map("/proc/self/gid_map", NULL, gid) && pass_capabilities_on());
}
