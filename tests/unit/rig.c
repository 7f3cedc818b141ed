#include "rig.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/wait.h>

static struct settings settings;
static struct service service;
static struct rig rigs[RIG_CONNECTIONS];

static struct rig *rig_of_task(const struct task *task)
{
    return (struct rig *)((const char *)task - offsetof(struct rig, task));
}

bool loop_is_due(struct loop *loop, uint64_t due_ms)
{
    if (due_ms > loop->now_ms)
        loop->next_ms = MIN(loop->next_ms, due_ms);
    return due_ms <= loop->now_ms;
}

uint32_t loop_take_events(struct port *port)
{
    uint32_t events = port->ready;
    port->ready = 0;
    return events;
}

void loop_wake(struct loop *loop UNUSED, struct task *task)
{
    if (task)
        rig_of_task(task)->is_woken = true;
}

void kernel_trim_heap(void)
{
    transcribe(&rigs[0].actions, "trim ");
}

struct executor *pool_claim(struct pool *pool UNUSED, struct launch_request request,
                            struct task *owner)
{
    struct rig *rig = rig_of_task(owner);
    if (allocation_fails())
        return NULL;
    assert_null(rig->executor.owner);
    transcribe(&rig->actions, "claim ");
    rig->executor = (struct executor){.request = request, .owner = owner};
    return &rig->executor;
}

void pool_release(struct executor *executor)
{
    struct rig *rig = (struct rig *)executor;
    transcribe(&rig->actions, "release ");
    rig->queued_at_release = outbox_pending(&rig->job.connection.to_peer).size;
    *executor = (struct executor){0};
}

void executor_begin(struct executor *executor)
{
    assert_int_equal(executor->state, EXECUTOR_READY);
    executor->state = EXECUTOR_USED;
}

void executor_signal(struct executor *executor, int signal)
{
    if (signal != 0)
        transcribe(&((struct rig *)executor)->actions, "%s ", signal_name(signal));
}

struct reading executor_measure(const struct executor *executor, bool check_stop)
{
    struct reading reading = ((const struct rig *)executor)->reading;
    reading.is_stopped &= check_stop;
    return executor->state == EXECUTOR_USED ? reading : (struct reading){.is_visible = true};
}

ssize_t executor_read(struct loop *loop UNUSED, struct executor *executor, uint8_t *bytes,
                      size_t capacity)
{
    struct rig *rig = (struct rig *)executor;
    if (cursor_left(&rig->unread) > 0) {
        struct span piece = cursor_take(&rig->unread, capacity);
        memcpy(bytes, piece.bytes, piece.size);
        return (ssize_t)piece.size;
    }
    bool is_hanging_up = rig->is_hanging_up;
    rig->is_hanging_up = false;
    return is_hanging_up ? 0 : -1;
}

/* The outbox is left as it is, for to_executor() to read. */
bool executor_write(struct loop *loop UNUSED, struct executor *executor,
                    struct outbox *outbox UNUSED, bool wants_input)
{
    ((struct rig *)executor)->is_read = wants_input;
    return true;
}

static struct rig *record(const char *event, struct subject subject)
{
    struct rig *rig = &rigs[subject.connection];
    transcribe(&rig->log, "%s(%" PRIu64 ".%" PRIu64 ") ", event, subject.run, subject.step);
    return rig;
}

bool audit_program(struct audit *audit UNUSED, struct subject subject, const struct run *run UNUSED,
                   struct fault *fault)
{
    return !record("program", subject)->is_log_broken || fault_host(fault, "the log is broken");
}

bool audit_request(struct audit *audit UNUSED, struct subject subject,
                   const struct call *call UNUSED, struct fault *fault)
{
    return !record("request", subject)->is_log_broken || fault_host(fault, "the log is broken");
}

void audit_call(struct audit *audit UNUSED, struct subject subject, const struct call *call,
                uint64_t now_ms, uint64_t *refused)
{
    struct rig *rig = record("call", subject);
    transcribe(&rig->actions, "%s ", call->outcome);
    transcribe(&rig->log, "args=%" PRIu64 " answer=%" PRIu64 " ms=%" PRIu64 " ", call->args_bytes,
               call->answer_bytes, now_ms - call->began_ms);
    *refused += strcmp(call->outcome, "refused") == 0;
}

void audit_outcome(struct audit *audit UNUSED, struct subject subject,
                   const struct outcome *outcome, uint64_t refused, uint64_t transfer_bytes)
{
    struct rig *rig = record(outcome->completed ? "completed" : "outcome", subject);
    transcribe(&rig->actions, "%s(%d) ", subject.step > 0 ? "step" : "end", outcome->code);
    transcribe(&rig->log, "refused=%" PRIu64 " transferred=%" PRIu64 " ", refused, transfer_bytes);
}

struct rig *rig_reset(void)
{
    allocations_restore();
    for (struct rig *rig = rigs; rig < rigs + RIG_CONNECTIONS && rig->settings; rig++) {
        job_stop(&rig->job, "the test is over");
        transport_free(&rig->transport);
        buffer_free(&rig->job.connection.to_peer.queue);
    }
    settings = settings_standard();
    static uint8_t description[] = ",\"pool\":true";
    service = (struct service){.settings = &settings,
                               .loop.now_ms = 1000000,
                               .pool.description = {description, sizeof description - 1},
                               .pool.failure = "no reason",
                               .stop_ms = LOOP_NEVER};
    TAILQ_INIT(&service.runs.queue);
    TAILQ_INIT(&service.sessions.queue);
    for (size_t i = 0; i < RIG_CONNECTIONS; i++) {
        memset(&rigs[i], 0, offsetof(struct rig, actions)); /* the transcripts are large */
        rigs[i].settings = &settings;
        rigs[i].reading.is_visible = true;
        take_text(&rigs[i].actions);
        take_text(&rigs[i].log);
        job_open(&rigs[i].job, &service, &rigs[i].task, i);
    }
    return rigs;
}

void rig_tend(struct rig *rig)
{
    service.loop.next_ms = LOOP_NEVER;
    run_set_time(&rig->job.connection, service.loop.now_ms);
    job_tend(&rig->job);
    job_write(&rig->job);
    rig->next_ms = service.loop.next_ms;
}

const char *bytes_from_peer(struct rig *rig, struct span bytes)
{
    service.runs.most = settings.max_runs;
    service.sessions.most = settings.max_sessions;
    service.runs.most_waiting = service.sessions.most_waiting = settings.max_queue;
    rig->transport.inbox.parser.limit = settings.limits.of[LIMIT_MESSAGE_BYTES];
    run_set_time(&rig->job.connection, service.loop.now_ms);
    struct cursor input = cursor_over(bytes);
    const char *reason = transport_feed(&rig->transport, &rig->job, &input);
    rig_tend(rig);
    return reason;
}

void from_peer(struct rig *rig, struct span message)
{
    assert_null(bytes_from_peer(rig, frame_of(message)));
}

void bytes_from_executor(struct rig *rig, struct span bytes)
{
    rig->unread = cursor_over(bytes);
    do {
        rig->executor.process.channel.ready = EPOLLIN;
        rig_tend(rig);
    } while (rig->executor.state == EXECUTOR_USED && cursor_left(&rig->unread) > 0);
    rig->unread = cursor_over(SPAN_EMPTY);
}

void from_executor(struct rig *rig, struct span message)
{
    bytes_from_executor(rig, frame_of(message));
}

const char *to_peer(struct rig *rig)
{
    return take_message(&rig->job.connection.to_peer);
}

const char *to_executor(struct rig *rig)
{
    bool is_there = rig->executor.state == EXECUTOR_USED;
    return is_there ? take_message(&rig->job.connection.run->to_executor) : "";
}

void rig_request(struct rig *rig, const char *more_params)
{
    from_peer(rig, json("{'id':'r','method':'execute','params':{'code':''%s}}", more_params));
}

void rig_start(struct rig *rig, const char *more_params)
{
    rig_request(rig, more_params);
    expect_none(to_peer(rig));
    rig_ready(rig);
    expect(to_executor(rig), "'method':'execute'");
    expect_actions(rig, "claim ");
}

static void settle_executor(struct rig *rig, enum executor_state state)
{
    if (rig->executor.owner && rig->executor.state == EXECUTOR_WANTED)
        rig->executor.state = state;
    rig_tend(rig);
}

void rig_ready(struct rig *rig)
{
    settle_executor(rig, EXECUTOR_READY);
}

void rig_fail(struct rig *rig)
{
    settle_executor(rig, EXECUTOR_FAILED);
}

void rig_call(struct rig *rig, int inner_id, const char *tool)
{
    from_executor(rig, json("{'id':%d,'method':'call_tool','params':{'tool':'%s','args':{}}}",
                            inner_id, tool));
}

void rig_print(struct rig *rig, const char *text)
{
    from_executor(rig, json("{'method':'output','params':{'stream':'stdout','text':'%s'}}", text));
}

void rig_complete(struct rig *rig)
{
    from_executor(rig, json("{'id':1,'result':{'status':'completed'}}"));
}

void rig_hang_up(struct rig *rig)
{
    rig->is_hanging_up = true;
    bytes_from_executor(rig, SPAN_EMPTY);
    rig->is_hanging_up = false;
}

void rig_exit(struct rig *rig, int signal, int status)
{
    rig->executor.process.has_exited = rig->executor.state == EXECUTOR_USED;
    rig->executor.process.exit_status = W_EXITCODE(status, signal);
    rig_tend(rig);
}

void rig_cancel(struct rig *rig)
{
    from_peer(rig, json("{'method':'cancel','params':{'id':'r'}}"));
}

void rig_end_input(struct rig *rig)
{
    connection_end_input(&rig->job.connection);
    rig_tend(rig);
}

void rig_wait(struct rig *rig, uint64_t milliseconds)
{
    service.loop.now_ms += milliseconds;
    rig_tend(rig);
}

void rig_tick(struct rig *rig, uint64_t milliseconds)
{
    if (rig->job.connection.run)
        rig->job.connection.run->tick_ms = 0;
    rig_wait(rig, milliseconds);
}
