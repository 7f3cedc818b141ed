/* Tool calls in flight. */
#include "fake_host.h"

static void open_call(struct fake *fake, int inner_id, int outer_id)
{
    fake_call(fake, inner_id, "t");
    expect(to_peer(fake), "'id':%d,'method':'call_tool'", outer_id);
}

TEST(answers_find_their_calls_in_any_order_and_cross_unchanged)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    open_call(fake, 50, 1);
    open_call(fake, 60, 2);
    from_peer(fake, json("{'id':2,'error':{'code':1.0, 'x':'\\ud800'},'secret':1}"));
    expect(to_executor(fake), "{'jsonrpc':'2.0','id':60,'error':{'code':1.0, 'x':'\\ud800'}}");
    from_peer(fake, json("{'id':1,'result':null}"));
    expect(to_executor(fake), "{'jsonrpc':'2.0','id':50,'result':null}");
    assert_string_equal(fake->actions.text, "acquire error result ");
}

TEST(late_repeated_and_misspelled_answers_are_dropped)
{
    static const char *const ids[] = {"1",   "0",   "3",    "-2",
                                      "2.0", "'2'", "null", "18446744073709551618"};
    struct fake *fake = *state;
    fake_start(fake, "");
    open_call(fake, 2, 1);
    fake_complete(fake);
    expect(to_peer(fake), "'result'");
    fake_start(fake, "");
    open_call(fake, 2, 2);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        from_peer(fake, json("{'id':%s,'result':'wrong'}", ids[i]));
    from_peer(fake, json("{'id':2,'result':'right'}"));
    from_peer(fake, json("{'id':2,'result':'again'}"));
    expect(to_executor(fake), "'right'");
    expect_none(to_executor(fake));
    expect_none(to_peer(fake));
}

TEST(only_listed_tools_reach_the_orchestrator)
{
    static const char *const others[] = {"T", "tt", "t\\u0000", "", "ab"};
    struct fake *fake = *state;
    fake_start(fake, ",'tools':['abc',{'name':'\\u0074','async':true}]");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        fake_call(fake, 9, others[i]);
        expect(to_executor(fake), "'id':9,'error':{'code':-32601,");
        expect_none(to_peer(fake));
    }
    open_call(fake, 9, 1);
}

TEST(an_empty_list_allows_nothing_and_refusals_count)
{
    struct fake *fake = *state;
    fake_start(fake, ",'tools':[],'limits':{'max_tool_calls':2}");
    for (int i = 0; i < 3; i++)
        fake_call(fake, i, "t");
    expect(to_peer(fake), "'id':'r','error':{'code':-32010,");
    assert_string_equal(fake->actions.text, "acquire refused refused release end(-32010) ");
}

TEST(tool_names_are_bounded)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    fake_call(fake, 2, repeat('t', 257));
    expect(to_executor(fake), "-32601");
    fake_call(fake, 2, repeat('t', 256));
    expect(to_peer(fake), "'tool':'%s'", repeat('t', 256));
}

TEST(a_65th_outstanding_call_breaks_the_protocol)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    for (int i = 1; i <= 64; i++)
        open_call(fake, i, i);
    from_peer(fake, json("{'id':30,'result':1}"));
    open_call(fake, 65, 65);
    fake_call(fake, 66, "t");
    expect(to_peer(fake), "'id':'r','error':{'code':-32005,");
}

TEST(refusals_that_are_never_read_are_bounded)
{
    struct fake *fake = *state;
    fake_start(fake, ",'tools':[],'limits':{'max_message_bytes':2048}");
    for (int i = 0; i < 2000; i++)
        fake_call(fake, i, "t");
    expect(to_peer(fake), "'id':'r','error':{'code':-32005,");
}

TEST(a_lost_message_fails_every_outstanding_call_and_not_the_run)
{
    void (*const losses[])(struct connection *) = {connection_on_oversized,
                                                   connection_on_no_memory};
    const int codes[] = {RPC_TOO_LARGE, RPC_INTERNAL_ERROR};
    struct fake *fake = *state;
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        fake_reset(fake);
        fake_start(fake, "");
        open_call(fake, 5, 1);
        open_call(fake, 6, 2);
        losses[i](&fake->connection);
        expect(to_peer(fake), "'id':null,'error':{'code':%d,", codes[i]);
        expect(to_executor(fake), "'id':5,'error':{'code':%d,", codes[i]);
        expect(to_executor(fake), "'id':6,'error':{'code':%d,", codes[i]);
        assert_string_equal(fake->actions.text, "acquire error error ");
    }
}

TEST(an_answer_above_the_runs_own_limit_fails_its_call)
{
    struct fake *fake = *state;
    fake_start(fake, ",'limits':{'max_message_bytes':2048}");
    open_call(fake, 5, 1);
    from_peer(fake, json("{'id':1,'result':'%s'}", repeat('x', 2047)));
    expect(to_executor(fake), "'id':5,'error':{'code':-32007,");
}

TEST(unread_answers_stall_the_orchestrator_and_spend_the_timeout)
{
    struct fake *fake = *state;
    fake->limits.of[LIMIT_MESSAGE_BYTES] = 2048;
    fake_start(fake, "");
    for (int i = 1; i <= 4; i++)
        open_call(fake, i, i);
    for (int i = 1; i <= 3; i++) {
        assert_true(connection_wants_peer_input(&fake->connection));
        from_peer(fake, json("{'id':%d,'result':'%s'}", i, repeat('x', 1900)));
    }
    assert_false(connection_wants_peer_input(&fake->connection));
    fake_wait(fake, 30000);
    assert_string_equal(fake->actions.text, "acquire result result result term ");
    assert_true(connection_wants_peer_input(&fake->connection));
}

TEST(end_of_input_ends_only_a_run_that_needs_an_answer)
{
    struct fake *fake = *state;
    fake_start(fake, "");
    open_call(fake, 2, 1);
    connection_on_end_of_input(&fake->connection);
    expect(to_peer(fake), "'id':'r','error':{'code':-32009,");

    fake_reset(fake);
    fake_start(fake, ",'tools':['t']");
    connection_on_end_of_input(&fake->connection);
    fake_call(fake, 2, "unlisted");
    expect_none(to_peer(fake));
    fake_call(fake, 3, "t");
    expect(to_peer(fake), "'id':'r','error':{'code':-32009,");
}

int test_calls(void)
{
    const struct CMUnitTest tests[] = {
        fake_test(answers_find_their_calls_in_any_order_and_cross_unchanged),
        fake_test(late_repeated_and_misspelled_answers_are_dropped),
        fake_test(only_listed_tools_reach_the_orchestrator),
        fake_test(an_empty_list_allows_nothing_and_refusals_count),
        fake_test(tool_names_are_bounded),
        fake_test(a_65th_outstanding_call_breaks_the_protocol),
        fake_test(refusals_that_are_never_read_are_bounded),
        fake_test(a_lost_message_fails_every_outstanding_call_and_not_the_run),
        fake_test(an_answer_above_the_runs_own_limit_fails_its_call),
        fake_test(unread_answers_stall_the_orchestrator_and_spend_the_timeout),
        fake_test(end_of_input_ends_only_a_run_that_needs_an_answer),
    };
    return cmocka_run_group_tests_name("calls", tests, NULL, NULL);
}
