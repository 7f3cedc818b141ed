/*
 * What the job calls: the loop, the pool, the executor's process and the audit log. Wherever the
 * real ones could answer in several ways, these choose.
 */
#include "world.h"

#include <signal.h>
#include <sys/param.h>

/* Only a tick finds its time come, so any event can fall between a period and its tick. */
bool loop_is_due(struct loop *loop, uint64_t due_ms)
{
    bool is_due = turn.is_early || (turn.is_tick && due_ms <= loop->now_ms);
    turn.is_early = false;
    if (!is_due)
        loop->next_ms = due_ms;
    return is_due;
}

uint32_t loop_take_events(struct port *port)
{
    (void)port;
    return EPOLLIN;
}

void loop_wake(struct loop *loop, struct task *task)
{
    (void)loop;
    if (task)
        turn.woken_tasks |= 1U << (task - world.tasks + 1);
}

void kernel_trim_heap(void)
{
}

struct executor *pool_claim(struct pool *pool, struct launch_request request, struct task *owner)
{
    (void)pool, (void)request, (void)owner;
    require(world.run.stage == QUEUED && line_is_led_by(1), "only a run with a place is started");
    if (allocation_fails())
        return NULL;
    enter_stage(WAITING);
    world.run.has_executor = true;
    return &world.executor;
}

/* The real one sends SIGKILL. */
void pool_release(struct executor *executor)
{
    watch_queues();
    require(world.run.has_executor, "an executor is released once");
    world.run.has_executor = false;
    enter_stage(RELEASED);
    memset(executor, 0, sizeof *executor);
}

void executor_begin(struct executor *executor)
{
    require(world.run.stage == WAITING, "a run has one executor");
    executor->state = EXECUTOR_USED;
    enter_stage(world.run.is_session ? RESTING : RUNNING);
}

void executor_signal(struct executor *executor, int signal)
{
    struct known *run = &world.run;
    if (signal == 0)
        return;
    watch_queues();
    require(executor->state == EXECUTOR_USED, "only the run's own executor is signalled");
    if (signal == SIGSTOP || signal == SIGCONT) {
        require(signal == SIGSTOP || (turn.asks_for_step && run->program.is_logged),
                "only the orchestrator's step, once it is logged, wakes an executor");
        run->is_stopped = signal == SIGSTOP;
        return;
    }
    require(signal == SIGINT || signal == SIGTERM || signal == SIGKILL, "no other signal is sent");
    enter_stage(signal == SIGINT ? INTERRUPTED : SIGNALLED);
    turn.was_signalled |= !run->is_killed;
    run->is_killed |= signal == SIGKILL;
}

/* A turn has one choice of reading. Outside a tick only the memory is judged. */
struct reading executor_measure(const struct executor *executor, bool check_stop)
{
    struct known *run = &world.run;
    if (executor->state != EXECUTOR_USED)
        return (struct reading){.is_visible = true};
    if (search != QUEUE && !turn.was_measured && !turn.lacked_memory)
        turn.reading = choose(turn.is_tick ? 4 + check_stop : 2,
                              "too much memory (1) or CPU (2), no reading (3), or no stop yet (4)");
    turn.was_measured = true;
    turn.has_ample_memory |= turn.reading != READS_NORMAL;
    if (turn.reading == READS_TOO_MUCH_CPU && !run->program.has_used_cpu) {
        run->program.has_used_cpu = true;
        run->cpu_ms += TIMEOUT_PERIODS * PERIOD_MS;
    }
    turn.reads_stopped = check_stop && run->is_stopped && turn.reading != READS_NOT_YET_STOPPED;
    return (struct reading){.cpu_ms = run->cpu_ms,
                            .max_rss_kb = turn.reading == READS_TOO_MUCH_MEMORY ? INT32_MAX : 0,
                            .is_visible = turn.reading != READS_NOTHING,
                            .is_stopped = turn.reads_stopped};
}

ssize_t executor_read(struct loop *loop, struct executor *executor, uint8_t *bytes, size_t capacity)
{
    (void)loop, (void)executor;
    size_t size = MIN(turn.from_executor.size, capacity);
    bool hangs_up = turn.hangs_up;
    turn.hangs_up = false;
    if (size == 0)
        return hangs_up ? 0 : -1;
    memcpy(bytes, turn.from_executor.bytes, size);
    turn.from_executor.size = 0;
    return (ssize_t)size;
}

bool executor_write(struct loop *loop, struct executor *executor, struct outbox *outbox,
                    bool wants_input)
{
    (void)loop, (void)executor, (void)outbox;
    require(wants_input, "an executor is read while the orchestrator reads");
    return true;
}

MUST_USE static bool write_record(struct fault *fault)
{
    if (turn.has_ample_memory || choose(2, "the audit log can't be written") == 0)
        return true;
    turn.refusal = RPC_UNAVAILABLE;
    return fault_host(fault, "no log");
}

bool audit_program(struct audit *audit, struct subject subject, const struct run *real,
                   struct fault *fault)
{
    (void)audit, (void)real;
    struct known *run = &world.run;
    watch_queues();
    turn.was_accepted = true;
    if (subject.step > 0) {
        require(turn.asks_for_step && run->stage == RESTING, "only the orchestrator begins a step");
        run->program.is_open = true;
        run->program.is_logged = write_record(fault);
        enter_stage(run->program.is_logged ? RUNNING : RESTING);
        return run->program.is_logged;
    }
    require(run->stage == NO_RUN, "one run at a time");
    enter_stage(QUEUED);
    run->is_session = turn.opens_session;
    run->program.is_open = !run->is_session;
    if (!write_record(fault))
        return false;
    run->program.is_logged = !run->is_session;
    if (world.service.stop_ms != LOOP_NEVER)
        turn.refusal = RPC_CANCELLED;
    else if (!line_join(run->is_session, 1, turn.may_wait))
        turn.refusal = RPC_BUSY;
    return true;
}

bool audit_request(struct audit *audit, struct subject subject, const struct call *call,
                   struct fault *fault)
{
    (void)audit, (void)subject;
    watch_queues();
    world.run.program.records_due++;
    if (!write_record(fault)) {
        turn.may_send_fault = true;
        return false;
    }
    world.run.program.logged_id = call->id;
    return true;
}

void audit_call(struct audit *audit, struct subject subject, const struct call *call,
                uint64_t now_ms, uint64_t *refused)
{
    (void)audit, (void)subject, (void)call, (void)now_ms, (void)refused;
    watch_queues();
    require(world.run.program.records_due-- > 0, "the audit log has no call twice");
}

void audit_outcome(struct audit *audit, struct subject subject, const struct outcome *outcome,
                   uint64_t refused, uint64_t transfer_bytes)
{
    (void)audit, (void)refused, (void)transfer_bytes;
    watch_queues();
    require((int)outcome->code == (subject.step > 0 ? turn.step_ending : turn.ending),
            "the audit log has the code that was sent");
    ++*(subject.step > 0 ? &turn.steps_recorded : &turn.ends_recorded);
}
