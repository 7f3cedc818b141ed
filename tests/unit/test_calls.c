/* Tool calls in flight. */
#include "rig.h"

#include <signal.h>

static void open_call(struct rig *rig, int inner_id, int outer_id)
{
    rig_call(rig, inner_id, "t");
    expect(to_peer(rig), "'id':%d,'method':'call_tool'", outer_id);
}

TEST(answers_find_their_calls_in_any_order_and_cross_unchanged)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    open_call(rig, 50, 1);
    open_call(rig, 60, 2);
    from_peer(rig, json("{'id':2,'error':{'code':1.0, 'x':'\\ud800'},'secret':1}"));
    expect(to_executor(rig), "{'jsonrpc':'2.0','id':60,'error':{'code':1.0, 'x':'\\ud800'}}");
    from_peer(rig, json("{'id':1,'result':null}"));
    expect(to_executor(rig), "{'jsonrpc':'2.0','id':50,'result':null}");
    expect_actions(rig, "error result ");
}

TEST(late_repeated_and_misspelled_answers_are_dropped)
{
    static const char *const ids[] = {"1",   "0",   "3",    "-2",
                                      "2.0", "'2'", "null", "18446744073709551618"};
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    open_call(rig, 2, 1);
    rig_complete(rig);
    expect(to_peer(rig), "'result'");
    expect_actions(rig, "release unanswered end(0) ");
    rig_start(rig, "");
    open_call(rig, 2, 2);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        from_peer(rig, json("{'id':%s,'result':'wrong'}", ids[i]));
    from_peer(rig, json("{'id':2,'result':'right'}"));
    from_peer(rig, json("{'id':2,'result':'again'}"));
    expect(to_executor(rig), "'right'");
    expect_none(to_executor(rig));
    expect_none(to_peer(rig));
}

TEST(only_listed_tools_reach_the_orchestrator)
{
    static const char *const others[] = {"T", "tt", "t\\u0000", "", "ab"};
    struct rig *rig = rig_reset();
    rig_start(rig, ",'tools':['abc',{'name':'\\u0074','async':true}]");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        rig_call(rig, 9, others[i]);
        expect(to_executor(rig), "'id':9,'error':{'code':-32601,");
        expect_none(to_peer(rig));
    }
    open_call(rig, 9, 1);
}

TEST(an_empty_list_allows_nothing_and_refusals_count)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'tools':[],'limits':{'max_tool_calls':2}");
    for (int i = 0; i < 3; i++)
        rig_call(rig, i, "t");
    expect(to_peer(rig), "'id':'r','error':{'code':-32010,");
    expect_actions(rig, "refused refused release end(-32010) ");
}

TEST(tool_names_are_bounded)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    rig_call(rig, 2, repeat('t', 257));
    expect(to_executor(rig), "-32601");
    rig_call(rig, 2, repeat('t', 256));
    expect(to_peer(rig), "'tool':'%s'", repeat('t', 256));
}

TEST(a_65th_outstanding_call_breaks_the_protocol)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    for (int i = 1; i <= 64; i++)
        open_call(rig, i, i);
    from_peer(rig, json("{'id':30,'result':1}"));
    open_call(rig, 65, 65);
    rig_call(rig, 66, "t");
    expect(to_peer(rig), "'id':'r','error':{'code':-32005,");
}

TEST(refusals_that_are_never_read_are_bounded)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'tools':[],'limits':{'max_message_bytes':2048}");
    for (int i = 0; i < 2000; i++) {
        rig_call(rig, i, "t");
        take_text(&rig->actions);
        take_text(&rig->log);
    }
    expect(to_peer(rig), "'id':'r','error':{'code':-32005,");
}

static void send_oversized(struct rig *rig)
{
    assert_null(bytes_from_peer(rig, SPAN("Content-Length: 1048577\r\n\r\n")));
}

static void send_without_memory(struct rig *rig)
{
    allocations_fail(0, 1);
    assert_null(bytes_from_peer(rig, SPAN("Content-Length: 2\r\n\r\n{")));
    assert_null(bytes_from_peer(rig, SPAN("}")));
}

TEST(a_lost_message_fails_every_outstanding_call_and_not_the_run)
{
    void (*const losses[])(struct rig *) = {send_oversized, send_without_memory};
    const int codes[] = {RPC_TOO_LARGE, RPC_INTERNAL_ERROR};
    struct rig *rig = rig_reset();
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        rig_reset();
        rig_start(rig, "");
        open_call(rig, 5, 1);
        open_call(rig, 6, 2);
        losses[i](rig);
        expect(to_peer(rig), "'id':null,'error':{'code':%d,", codes[i]);
        expect_none(to_peer(rig));
        expect(to_executor(rig), "'id':5,'error':{'code':%d,", codes[i]);
        expect(to_executor(rig), "'id':6,'error':{'code':%d,", codes[i]);
        expect_actions(rig, "error error ");
    }
}

TEST(an_answer_above_the_runs_own_limit_fails_its_call)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'limits':{'max_message_bytes':2048}");
    open_call(rig, 5, 1);
    from_peer(rig, json("{'id':1,'result':'%s'}", repeat('x', 2047)));
    expect(to_executor(rig), "'id':5,'error':{'code':-32007,");
}

TEST(unread_answers_spend_the_timeout_and_never_stall_the_orchestrator)
{
    struct rig *rig = rig_reset();
    rig->settings->limits.of[LIMIT_MESSAGE_BYTES] = 2048;
    rig_start(rig, "");
    for (int i = 1; i <= 4; i++)
        open_call(rig, i, i);
    for (int i = 1; i <= 3; i++) {
        assert_true(connection_wants_peer_input(&rig->job.connection));
        from_peer(rig, json("{'id':%d,'result':'%s'}", i, repeat('x', 1900)));
    }
    assert_true(connection_wants_peer_input(&rig->job.connection));
    rig_tick(rig, 30000);
    expect_actions(rig, "result result result term ");
    assert_true(connection_wants_peer_input(&rig->job.connection));
}

TEST(end_of_input_ends_only_a_run_that_needs_an_answer)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    open_call(rig, 2, 1);
    rig_end_input(rig);
    expect(to_peer(rig), "'id':'r','error':{'code':-32009,");

    rig_reset();
    rig_start(rig, ",'tools':['t']");
    rig_end_input(rig);
    rig_call(rig, 2, "unlisted");
    expect_none(to_peer(rig));
    rig_call(rig, 3, "t");
    expect(to_peer(rig), "'id':'r','error':{'code':-32009,");
}

TEST(a_call_that_cannot_be_logged_never_leaves)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    rig->is_log_broken = true;
    rig_call(rig, 5, "t");
    expect_none(to_peer(rig));
    expect(to_executor(rig), "'id':5,'error':{'code':-32008,'message':'the log is broken'");
    rig->is_log_broken = false;
    open_call(rig, 6, 2);
    rig_complete(rig);
    expect(take_text(&rig->log), "completed(1.0) refused=1 ");
    rig_request(rig, "");
    rig_cancel(rig);
    expect(take_text(&rig->log), "outcome(2.0) refused=0 ");
}

TEST(a_malformed_answer_fails_its_own_call_only)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    open_call(rig, 5, 1);
    open_call(rig, 6, 2);
    from_peer(rig, json("{'id':2,'result':NaN}"));
    expect(to_peer(rig), "'id':null,'error':{'code':-32700,");
    expect(to_executor(rig), "'id':6,'error':{'code':-32700,");
    from_peer(rig, json("{'id':1,'method':'m','params':NaN}"));
    expect_none(to_executor(rig));
    expect_actions(rig, "error ");
}

TEST(an_answer_may_have_the_runs_whole_limit_and_an_id_of_18_digits)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'limits':{'max_message_bytes':2048}");
    rig->job.connection.last_call_id = 987654321098765431;
    rig_call(rig, 5, "t");
    from_peer(rig, json("{'id':987654321098765432,'result':'%s'}", repeat('x', 2046)));
    expect(to_executor(rig), "'id':5,'result':'x");
}

TEST(an_answer_is_dropped_once_the_run_is_ending)
{
    struct rig *rig = rig_reset();
    rig_start(rig, "");
    open_call(rig, 5, 1);
    rig_wait(rig, 600000);
    from_peer(rig, json("{'id':1,'result':1}"));
    expect_none(to_executor(rig));
}

/* Leaves exactly this much for the executor to read. */
static void leave_unread(struct rig *rig, size_t size)
{
    struct outbox *outbox = &rig->job.connection.run->to_executor;
    while (outbox_pending(outbox).size < size)
        assert_true(outbox_send_raw(outbox, span_of_string(repeat('x', 100000))));
    outbox_consume(outbox, outbox_pending(outbox).size - size);
}

TEST(unread_answers_count_as_memory_but_an_unread_program_does_not)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'limits':{'memory_mb':1}");
    rig->reading.max_rss_kb = 1023;
    leave_unread(rig, 2048);
    rig_tick(rig, 1);
    open_call(rig, 5, 1);
    leave_unread(rig, 2047);
    rig_tick(rig, 1);
    expect_actions(rig, "");
    rig->reading.max_rss_kb = 1024;
    leave_unread(rig, 1024);
    rig_tick(rig, 1);
    rig_exit(rig, SIGKILL, 0);
    expect(to_peer(rig), "the program and its unread answers used more than 1 MiB");
}

TEST(the_bounds_on_unread_answers_are_exact)
{
    for (size_t excess = 0; excess < 2; excess++) {
        struct rig *rig = rig_reset();
        rig->settings->limits.of[LIMIT_MESSAGE_BYTES] = 2048;
        rig_start(rig, "");
        open_call(rig, 5, 1);
        leave_unread(rig, 2 * 2048 + excess);
        rig_wait(rig, 30000);
        expect_actions(rig, excess ? "term " : "");

        rig_start(++rig, "");
        leave_unread(rig, 66 * 2048 + excess);
        rig_call(rig, 5, "t");
        expect(to_peer(rig), excess ? "more than 64 tool calls outstanding" : "call_tool");
    }
}

TEST(a_refusal_without_memory_ends_the_run)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'tools':[]");
    allocations_fail(0, 1);
    for (int i = 0; i < 100; i++)
        rig_call(rig, i, "t");
    expect(to_peer(rig), "'id':'r','error':{'code':-32603,");
}

TEST(unread_transfers_and_steps_count_as_memory_too)
{
    for (int calls = 0; calls <= 2; calls += 2) {
        struct rig *rig = rig_reset();
        rig_start(rig, ",'transfers':{},'limits':{'memory_mb':1}");
        for (int id = 1; id <= calls; id++)
            open_call(rig, id, id);
        from_executor(rig, json("{'id':9,'method':'transfer','params':{}}"));
        from_peer(rig, json("{'id':%d,'result':NaN}", calls + 1));
        leave_unread(rig, 2 << 20);
        rig_tick(rig, 1);
        expect_actions(rig, "kill ");
    }
    struct rig *rig = rig_reset();
    from_peer(rig, json("{'id':1,'method':'open_session','params':{'limits':{'memory_mb':1}}}"));
    rig_ready(rig);
    leave_unread(rig, 2 << 20);
    rig_tick(rig, 1);
    expect_actions(rig, "claim stop kill ");
}

TEST(a_message_may_be_lost_between_runs)
{
    struct rig *rig = rig_reset();
    send_oversized(rig);
    expect(to_peer(rig), "'id':null,'error':{'code':-32007,");
    expect_actions(rig, "");
}
