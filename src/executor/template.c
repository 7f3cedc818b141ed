#include "executor/python.h"

#include "executor/template.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

static _Noreturn void fail(const char *step, const char *reason)
{
    dprintf(LAUNCH_FD, "%s%.800s", step, reason);
    _exit(EXIT_FAILURE);
}

/* `channel` goes along, unless it is negative. */
static void report(uint8_t status, const void *bytes, size_t size, int channel)
{
    struct iovec parts[] = {{&status, 1}, {(void *)bytes, size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof channel)] = {0};
    if (channel >= 0) {
        packet.msg_control = control;
        packet.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);
        rights->cmsg_len = CMSG_LEN(sizeof channel);
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(rights), &channel, sizeof channel);
    }
    if (sendmsg(LAUNCH_FD, &packet, MSG_NOSIGNAL) < 0)
        fail("report: sendmsg: ", strerror(errno));
}

static void exit_on_signal(int number)
{
    _exit(128 + number);
}

/* A PID 1 ignores a signal that has no handler. Output is never buffered, so none is lost. */
static void heed_signals(void)
{
    static const int fatal[] = {SIGTERM, SIGABRT, SIGALRM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        signal(fatal[i], exit_on_signal);
}

static bool request_is_waiting(void)
{
    struct pollfd channel = {.fd = LAUNCH_FD, .events = POLLIN};
    return poll(&channel, 1, 0) > 0;
}

static void call_engine(const char *function)
{
    if (!python_call("_glovebox", function, PyTuple_New(0)))
        _exit(EXIT_FAILURE);
}

static _Noreturn void become_executor(struct confinement *confinement, const int ends[2])
{
    close(ends[0]);
    if (dup2(ends[1], LAUNCH_FD) < 0)
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, "glovebox-exec");
    if (!confine_executor(confinement))
        fail("", confinement->failure);
    heed_signals();
    PyOS_AfterFork_Child();
    if (write(LAUNCH_FD, &(uint8_t){LAUNCH_READY}, 1) != 1)
        _exit(EXIT_FAILURE);

    if (!request_is_waiting())
        call_engine("warm");
    call_engine("run");
    for (;;) /* exiting would race with the broker's last measurement */
        pause();
}

/* Made here, the channel belongs to an empty network namespace and not to the host's. */
static void clone_executor(struct confinement *confinement)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        fail("channel: socketpair: ", strerror(errno));
    PyOS_BeforeFork();
    pid_t pid = confine_clone(confinement);
    if (pid == 0)
        become_executor(confinement, ends);
    if (pid < 0)
        fail("", confinement->failure);
    close(ends[1]);
    report(LAUNCH_CLONED, &pid, sizeof pid, ends[0]);
    close(ends[0]);
    PyOS_AfterFork_Parent();
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* An arena for each thread, or stacks as large as the broker's, would use RLIMIT_AS up. */
static void bound_thread_memory(void)
{
    pthread_attr_t attributes;
    mallopt(M_ARENA_MAX, 1);
    if (pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 8 << 20) == 0)
        pthread_setattr_default_np(&attributes);
}

void template_serve(struct confinement *confinement, char **arguments)
{
    reset_signals();
    prctl(PR_SET_NAME, "glovebox-tmpl");
    bound_thread_memory();
    if (!confine_template(confinement))
        fail("", confinement->failure);

    const char *failure = python_start();
    if (failure)
        fail("Python: ", failure);
    PyObject *answer =
        python_call("_glovebox", "prepare", Py_BuildValue("(N)", python_list(arguments)));
    const char *description = answer ? PyUnicode_AsUTF8(answer) : NULL;
    if (!description)
        fail("Python: ", python_failure());
    if (!confine_check_template(confinement))
        fail("", confinement->failure);
    report(LAUNCH_READY, description, strlen(description), -1);

    struct launch_request *request = &confinement->request;
    while (read(LAUNCH_FD, request, sizeof *request) == sizeof *request)
        clone_executor(confinement);
    _exit(EXIT_SUCCESS);
}
