/* Every way in which a run ends gives one terminal response, after the executor is killed. */
#include "fake_host.h"

#include <signal.h>

static void cancel(struct fake *fake)
{
    from_peer(fake, json("{'method':'cancel','params':{'id':'r'}}"));
}

static void send_garbage(struct fake *fake)
{
    connection_on_bytes(&fake->connection, SPAN("garbage\n"));
}

static void call(struct fake *fake)
{
    fake_call(fake, 2, "t");
}

static void answer(struct fake *fake)
{
    from_peer(fake, json("{'id':1,'result':1}"));
}

static void become_ready(struct fake *fake)
{
    connection_on_ready(&fake->connection);
}

static void become_unavailable(struct fake *fake)
{
    connection_on_unavailable(&fake->connection, "no reason");
}

static void hang_up(struct fake *fake)
{
    connection_on_hang_up(&fake->connection);
}

static void die(struct fake *fake)
{
    connection_on_exit(&fake->connection, SIGSYS, 0);
}

static void grow(struct fake *fake)
{
    fake->rss_kb = 1 << 20;
    fake_wait(fake, 1);
}

static void dawdle(struct fake *fake)
{
    fake_wait(fake, 600000);
}

static void end_input(struct fake *fake)
{
    connection_on_end_of_input(&fake->connection);
}

static void (*const events[])(struct fake *) = {
    fake_complete,      cancel,  send_garbage, call, answer, become_ready,
    become_unavailable, hang_up, die,          grow, dawdle, end_input,
};

/* Returns the response, having seen that it came after the kill, and that none can follow. */
static const char *expect_ending(struct fake *fake, int code, const char *actions)
{
    static struct transcript response;
    response.size = 0;
    transcribe(&response, "%s", to_peer(fake));
    expect(response.text, "{'jsonrpc':'2.0','id':'r','error':{'code':%d,", code);
    assert_int_equal(fake->queued_at_release, 0);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        events[i](fake);
    expect_none(to_peer(fake));
    assert_span(span_of_string(fake->actions.text), json("%s release end(%d) ", actions, code));
    return response.text;
}

TEST(a_result_leaves_after_the_kill)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake_complete(fake);
    expect(to_peer(fake), "'id':'r','result':{'status':'completed'");
    assert_int_equal(fake->queued_at_release, 0);
    assert_string_equal(fake->actions.text, "acquire release end(0) ");
}

TEST(a_timeout_grants_200_ms_in_which_only_output_counts)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake_wait(fake, 29999);
    assert_string_equal(fake->actions.text, "acquire ");
    fake_wait(fake, 1);
    fake_print(fake, "last words");
    call(fake);
    fake_complete(fake);
    fake_wait(fake, 199);
    expect_none(to_peer(fake));
    fake_wait(fake, 1);
    const char *response = expect_ending(fake, RPC_TIMEOUT, "acquire term");
    expect(response, "wall time; raise timeout_ms (--timeout-ms)','data':{'stdout':'last words'");
}

TEST(waiting_for_an_executor_or_a_tool_is_free)
{
    struct fake *fake = *state;
    from_peer(fake, json("{'id':'r','method':'execute','params':{'code':''}}"));
    fake_wait(fake, 60000);
    become_ready(fake);
    fake_wait(fake, 20000);
    call(fake);
    fake_wait(fake, 100000);
    answer(fake);
    fake_wait(fake, 9999);
    assert_string_equal(fake->actions.text, "acquire result ");
    fake_wait(fake, 1);
    assert_string_equal(fake->actions.text, "acquire result term ");
}

TEST(cpu_time_and_the_deadline_bind_during_a_tool_call)
{
    struct fake *fake = *state;
    for (int is_cpu = 0; is_cpu < 2; is_cpu++) {
        fake_reset(fake);
        fake_start(fake, "");
        call(fake);
        expect(to_peer(fake), "call_tool");
        fake->cpu_ms = is_cpu ? 30000 : 29999;
        fake_wait(fake, is_cpu ? 1 : 600000);
        connection_on_exit(&fake->connection, 0, 128 + SIGTERM);
        expect(to_peer(fake), "%s", is_cpu ? "of CPU time" : "raise deadline_ms (--deadline-ms)");
        assert_string_equal(fake->actions.text, "acquire term release unanswered end(-32002) ");
    }
}

TEST(growing_during_the_grace_is_killed_and_the_first_verdict_stands)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake_wait(fake, 30000);
    grow(fake);
    cancel(fake);
    expect_ending(fake, RPC_TIMEOUT, "acquire term kill");
}

TEST(memory_above_the_limit_kills_at_once)
{
    struct fake *fake = *state;
    fake_start(fake, ",'limits':{'memory_mb':1}");
    fake->rss_kb = 1024;
    fake_wait(fake, 1);
    assert_string_equal(fake->actions.text, "acquire ");
    fake->rss_kb++;
    fake_wait(fake, 1);
    connection_on_exit(&fake->connection, SIGKILL, 0);
    expect(expect_ending(fake, RPC_MEMORY_LIMIT, "acquire kill"), "raise memory_mb (--memory-mb)");
}

TEST(a_peak_between_ticks_voids_the_result)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake->rss_kb = 1 << 20;
    fake_complete(fake);
    expect_ending(fake, RPC_MEMORY_LIMIT, "acquire");
}

TEST(an_executor_that_cannot_be_measured_or_reaped_still_ends)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake->is_blind = true;
    fake_wait(fake, 1);
    fake_wait(fake, 1000);
    expect_ending(fake, RPC_CRASHED, "acquire kill");
}

TEST(the_exit_status_explains_a_hang_up)
{
    static const struct {
        int signal, status, code;
        const char *words;
    } cases[] = {
        {SIGSYS, 0, RPC_FORBIDDEN_CALL, "forbidden system call"},
        {SIGSEGV, 0, RPC_CRASHED, "crashed with signal 11"},
        {SIGKILL, 0, RPC_CRASHED, "hung up"},
        {0, 3, RPC_CRASHED, "exited with status 3"},
    };
    struct fake *fake = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fake_reset(fake);
        fake_start(fake, "");
        hang_up(fake);
        connection_on_exit(&fake->connection, cases[i].signal, cases[i].status);
        expect(expect_ending(fake, cases[i].code, "acquire kill"), "%s", cases[i].words);
    }
}

TEST(a_failed_start_ends_the_run)
{
    struct fake *fake = *state;
    void (*const failures[])(struct fake *) = {become_unavailable, dawdle, fake_complete};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        fake_reset(fake);
        from_peer(fake, json("{'id':'r','method':'execute','params':{'code':''}}"));
        failures[i](fake);
        expect_ending(fake, i < 2 ? RPC_UNAVAILABLE : RPC_PROTOCOL_BROKEN, "acquire");
    }
    fake_reset(fake);
    fake->refusal = RPC_BUSY;
    from_peer(fake, json("{'id':'r','method':'execute','params':{'code':''}}"));
    expect_ending(fake, RPC_BUSY, "acquire");
}

TEST(a_bad_header_from_the_orchestrator_is_named_and_cancels)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    connection_on_bad_header(&fake->connection, "why");
    expect(to_peer(fake), "'id':null,'error':{'code':-32700,'message':'bad frame header: why'");
    expect(to_peer(fake), "'id':'r','error':{'code':-32009,");
}

TEST(whatever_is_not_in_the_table_breaks_the_protocol)
{
    static const char *const messages[] = {
        "",
        "[]",
        "{'id':2,'method':'execute','params':{'code':''}}",
        "{'id':2,'method':'describe'}",
        "{'id':1,'error':{'code':-32002}}",
        "{'id':2,'result':{'status':'completed'}}",
        "{'id':1,'result':null}",
        "{'id':1,'result':{'status':'fine'}}",
        "{'id':1,'result':{'status':'error'}}",
        "{'id':1,'result':{'status':'error','error':{}}}",
        "{'id':1,'result':{'status':'completed','error':{'type':'','message':'','traceback':''}}}",
        "{'id':1,'result':{'status':'completed','usage':{}}}",
        "{'id':1,'result':{'status':'completed','files':{'a':1}}}",
        "{'method':'call_tool','params':{'tool':'t','args':{}}}",
        "{'id':2,'method':'call_tool','params':{'tool':'t','args':[]}}",
        "{'id':2,'method':'call_tool','params':{'tool':'t','tool':'u','args':{}}}",
        "{'id':2,'method':'output','params':{'stream':'stdout','text':''}}",
        "{'method':'output','params':{'stream':'stdin','text':''}}",
        "{'method':'output','params':{'stream':'stdout','text':'\xff'}}",
    };
    struct fake *fake = *state;
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        fake_reset(fake);
        fake_start(fake, "");
        from_executor(fake, json("%s", messages[i]));
        expect_ending(fake, RPC_PROTOCOL_BROKEN, "acquire");
    }
    fake_reset(fake);
    fake_start(fake, "");
    connection_on_bytes(&fake->connection, SPAN("Content-Length: 1048321\r\n\r\n"));
    expect_ending(fake, RPC_PROTOCOL_BROKEN, "acquire");
}

static int count_responses(struct fake *fake)
{
    int count = 0;
    for (const char *message; *(message = to_peer(fake));)
        count += strstr(message, "\"2.0\",\"id\":\"r\",") != NULL;
    return count;
}

TEST(every_order_of_four_events_gives_one_response)
{
    struct fake *fake = *state;
    const size_t count = COUNT_OF(events);
    for (size_t order = 0; order < count * count * count * count; order++) {
        fake_reset(fake);
        from_peer(fake, json("{'id':'r','method':'execute','params':{'code':''}}"));
        for (size_t rest = order, step = 0; step < 4; step++, rest /= count)
            events[rest % count](fake);
        dawdle(fake);
        dawdle(fake);
        assert_int_equal(count_responses(fake), 1);
        assert_null(fake->connection.run);
    }
}

static void play_whole_run(struct fake *fake)
{
    from_peer(fake, json("{'id':'r','method':'execute','params':{'code':'','stream':true,"
                         "'tools':['t'],'limits':{'timeout_ms':9}}}"));
    become_ready(fake);
    fake_print(fake, repeat('x', 3000));
    fake_call(fake, 3, "unlisted");
    call(fake);
    from_peer(fake, json("{'id':1,'result':'%s'}", repeat('y', 3000)));
    struct chunks chunks = {.input = frame_of(json("{'id':1,'result':{'status':'completed'}}")),
                            .way = 30};
    for (struct cursor chunk; chunks_next(&chunks, &chunk);)
        connection_on_bytes(&fake->connection, cursor_take(&chunk, SIZE_MAX));
}

/* Only a request that never became a run may go unanswered, and then the host hangs up. */
TEST(every_failed_allocation_gives_one_response)
{
    struct fake *fake = *state;
    for (int lasts = 0; lasts < 2; lasts++) {
        size_t spared = 0;
        for (;; spared++) {
            fake_reset(fake);
            allocations_fail(spared, lasts ? SIZE_MAX : 1);
            play_whole_run(fake);
            if (!allocations_restore())
                break;
            assert_null(fake->connection.run);
            bool is_given_up = lasts && fake->connection.failed && fake->actions.size == 0;
            if (!is_given_up)
                expect(string_of(outbox_pending(&fake->connection.to_peer)),
                       "'id':'r','error':{'code':-32603,");
            assert_int_equal(count_responses(fake), !is_given_up);
        }
        assert_in_range(spared, 20, 1000);
    }
}

int test_endings(void)
{
    const struct CMUnitTest tests[] = {
        fake_test(a_result_leaves_after_the_kill),
        fake_test(a_timeout_grants_200_ms_in_which_only_output_counts),
        fake_test(waiting_for_an_executor_or_a_tool_is_free),
        fake_test(cpu_time_and_the_deadline_bind_during_a_tool_call),
        fake_test(growing_during_the_grace_is_killed_and_the_first_verdict_stands),
        fake_test(memory_above_the_limit_kills_at_once),
        fake_test(a_peak_between_ticks_voids_the_result),
        fake_test(an_executor_that_cannot_be_measured_or_reaped_still_ends),
        fake_test(the_exit_status_explains_a_hang_up),
        fake_test(a_failed_start_ends_the_run),
        fake_test(a_bad_header_from_the_orchestrator_is_named_and_cancels),
        fake_test(whatever_is_not_in_the_table_breaks_the_protocol),
        fake_test(every_order_of_four_events_gives_one_response),
        fake_test(every_failed_allocation_gives_one_response),
    };
    return cmocka_run_group_tests_name("endings", tests, NULL, NULL);
}
