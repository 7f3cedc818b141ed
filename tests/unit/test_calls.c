/* Tool calls in flight. */
#include "rig.h"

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
