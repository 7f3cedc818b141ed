#include "fake_host.h"

#include "wire/inbox.h"

static uint64_t now_ms(void *self)
{
    return ((struct fake *)self)->now_ms;
}

static bool acquire(void *self, struct span id, struct span code, const struct limits *limits,
                    struct fault *fault)
{
    (void)id, (void)code, (void)limits;
    struct fake *fake = self;
    transcribe(&fake->actions, "acquire ");
    return fake->refusal == RPC_OK || rpc_fail(fault, fake->refusal, "the host refuses");
}

static bool measure(void *self, struct usage *usage)
{
    const struct fake *fake = self;
    usage->cpu_ms = fake->cpu_ms;
    usage->max_rss_kb = fake->rss_kb;
    return !fake->is_blind;
}

static void send_signal(void *self, bool kill)
{
    transcribe(&((struct fake *)self)->actions, kill ? "kill " : "term ");
}

static void release(void *self)
{
    struct fake *fake = self;
    transcribe(&fake->actions, "release ");
    fake->queued_at_release = outbox_pending(&fake->connection.to_peer).size;
}

static struct span describe(void *self)
{
    (void)self;
    return SPAN(",\"host\":true");
}

static void record_call(void *self, const struct call_record *record)
{
    transcribe(&((struct fake *)self)->actions, "%s ", record->outcome);
}

static void record_end(void *self, const struct end_record *record)
{
    transcribe(&((struct fake *)self)->actions, "end(%d) ", record->code);
}

void fake_reset(struct fake *fake)
{
    static const struct host host = {
        .now_ms = now_ms,
        .acquire = acquire,
        .measure = measure,
        .signal = send_signal,
        .release = release,
        .describe = describe,
        .record_call = record_call,
        .record_end = record_end,
    };
    allocations_restore();
    connection_free(&fake->connection);
    *fake = (struct fake){
        .connection = {.host = &host, .self = fake, .limits = &fake->limits},
        .limits = limits_standard(),
        .now_ms = 1000000,
    };
}

int fake_open(void **state)
{
    static struct fake fake;
    fake_reset(&fake);
    *state = &fake;
    return 0;
}

int fake_close(void **state)
{
    fake_reset(*state);
    return 0;
}

void from_peer(struct fake *fake, struct span message)
{
    connection_on_message(&fake->connection, message);
}

struct span frame_of(struct span message)
{
    return json("Content-Length: %zu\r\n\r\n%s", message.size, string_of(message));
}

void from_executor(struct fake *fake, struct span message)
{
    connection_on_bytes(&fake->connection, frame_of(message));
}

/* Whatever the broker sends must pass its own decoder. */
static const char *take_message(struct outbox *outbox)
{
    if (!outbox || outbox_pending(outbox).size == 0)
        return "";
    struct inbox inbox = {.parser.limit = SIZE_MAX};
    struct cursor pending = cursor_over(outbox_pending(outbox));
    struct span bytes;
    assert_int_equal(inbox_next(&inbox, &pending, &bytes), INBOX_MESSAGE);
    const char *text = string_of(bytes);
    assert_true(rpc_decode(bytes, &(struct rpc_message){0}, &(struct fault){0}));
    outbox_consume(outbox, pending.at);
    return text;
}

const char *to_peer(struct fake *fake)
{
    return take_message(&fake->connection.to_peer);
}

const char *to_executor(struct fake *fake)
{
    return take_message(connection_to_executor(&fake->connection));
}

void fake_start(struct fake *fake, const char *more_params)
{
    from_peer(fake, json("{'id':'r','method':'execute','params':{'code':''%s}}", more_params));
    expect_none(to_peer(fake));
    connection_on_ready(&fake->connection);
    expect(to_executor(fake), "'method':'execute'");
}

void fake_call(struct fake *fake, int inner_id, const char *tool)
{
    from_executor(fake, json("{'id':%d,'method':'call_tool','params':{'tool':'%s','args':{}}}",
                             inner_id, tool));
}

void fake_print(struct fake *fake, const char *text)
{
    from_executor(fake, json("{'method':'output','params':{'stream':'stdout','text':'%s'}}", text));
}

void fake_complete(struct fake *fake)
{
    from_executor(fake, json("{'id':1,'result':{'status':'completed'}}"));
}

void fake_wait(struct fake *fake, uint64_t milliseconds)
{
    fake->now_ms += milliseconds;
    connection_on_tick(&fake->connection);
}
