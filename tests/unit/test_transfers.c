/* Large data, which the broker relays in pieces that it doesn't read. */
#include "rig.h"

static void transfer(struct rig *rig, int inner_id, const char *params)
{
    from_executor(rig, json("{'id':%d,'method':'transfer','params':%s}", inner_id, params));
}

TEST(a_transfer_crosses_unchanged_and_is_no_tool_call)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'transfers':{},'tools':[],'limits':{'max_tool_calls':0}");
    for (int id = 1; id <= 2; id++) {
        transfer(rig, 7, "{'read': 1.0}");
        expect(to_peer(rig), "{'jsonrpc':'2.0','id':%d,'method':'transfer','params':{'read': 1.0}}",
               id);
        from_peer(rig, json("{'id':%d,'result':'QQ=='}", id));
        expect(to_executor(rig), "{'jsonrpc':'2.0','id':7,'result':'QQ=='}");
    }
    rig_complete(rig);
    expect(to_peer(rig), "'tool_calls':0}");
    assert_string_equal(rig->log.text, "program(1.0) completed(1.0) refused=0 transferred=38 ");
}

TEST(a_transfer_needs_leave_and_an_object)
{
    static const char *const cases[][2] = {{"", "{}"},
                                           {",'transfers':null", "{}"},
                                           {",'transfers':{}", "[]"},
                                           {",'transfers':{}", "null"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_reset();
        rig_start(rig, cases[i][0]);
        transfer(rig, 2, cases[i][1]);
        expect(to_peer(rig), "'id':'r','error':{'code':-32005,");
    }
}

TEST(transfers_and_tool_calls_share_the_64_slots)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'transfers':{}");
    rig_call(rig, 0, "t");
    expect(to_peer(rig), "call_tool");
    for (int i = 1; i <= 64; i++) {
        transfer(rig, i, "{}");
        expect(to_peer(rig), i < 64 ? "'method':'transfer'" : "'code':-32005,");
    }
    expect_actions(rig, "release unanswered end(-32005) ");
}

TEST(a_transfer_is_ignored_once_the_run_is_ending)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'transfers':{}");
    rig_wait(rig, 30000);
    transfer(rig, 2, "{}");
    expect_none(to_peer(rig));
    expect_actions(rig, "term ");
}

/* What the audit log says of a call whose arguments and answer are both this. */
static void expect_logged_size(const char *params, struct span payload, size_t size)
{
    struct rig *rig = rig_reset();
    rig_start(rig, params);
    from_executor(rig, json("{'id':2,'method':'call_tool','params':{'tool':'t','args':%s}}",
                            string_of(payload)));
    rig_wait(rig, 6);
    from_peer(rig, json("{'id':1,'result':%s}", string_of(payload)));
    expect(rig->log.text, "request(1.0) call(1.0) args=%zu answer=%zu ms=6 ", size, size);
}

TEST(the_log_has_the_size_that_a_handle_stands_for)
{
    const char *allowed = ",'transfers':{}";
    expect_logged_size(allowed, json("{'$large':5000000,'id':3}"), 5000000);
    expect_logged_size(allowed, json("{'$large':0,'id':3}"), 0);
    expect_logged_size(allowed, json("{'$large':7,'id':3%s}", repeat(' ', 300)), 7);
    expect_logged_size(allowed, json("{'id':3,'x':{'$large':7}}"), 25);
    expect_logged_size("", json("{'$large':7,'id':3}"), 19);
}

TEST(arguments_that_only_resemble_a_handle_end_the_run)
{
    static const char *const cases[] = {
        "{'$large':7,'$large':5000000,'id':3}",
        "{'$large':5000000,'id':3,'id':3}",
        "{'$large':5000000.000000000000000000000000000000,'id':3}",
        "{'x':1,'$large':7,'id':3}",
        "{'$large':-7,'id':3}",
        "{'$large':null}",
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rig *rig = rig_reset();
        rig_start(rig, ",'transfers':{}");
        from_executor(
            rig, json("{'id':2,'method':'call_tool','params':{'tool':'t','args':%s}}", cases[i]));
        expect(to_peer(rig), "'id':'r','error':{'code':-32005,");
    }
}

TEST(an_answer_that_only_resembles_a_handle_counts_as_its_own_bytes)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'transfers':{}");
    rig_call(rig, 2, "t");
    from_peer(rig, json("{'id':1,'result':{'$large':7}}"));
    expect(rig->log.text, "answer=12 ");
}

TEST(without_memory_to_read_a_handle_the_run_ends_and_no_size_is_guessed)
{
    for (int is_answer = 0; is_answer < 2; is_answer++) {
        struct rig *rig = rig_reset();
        rig_start(rig, ",'transfers':{}");
        rig_call(rig, 2, "t");
        expect(to_peer(rig), "call_tool");
        const char *handle = "{'$large':5000,'id':1}";
        struct span message =
            is_answer
                ? json("{'id':1,'result':%s}", handle)
                : json("{'id':3,'method':'call_tool','params':{'tool':'t','args':%s}}", handle);
        allocations_fail(0, 1);
        (is_answer ? from_peer : from_executor)(rig, message);
        expect(to_peer(rig), "'id':'r','error':{'code':-32603,");
        expect(rig->log.text, "answer=0 ");
    }
}

TEST(a_transfer_counts_as_its_own_bytes_whatever_it_says)
{
    struct rig *rig = rig_reset();
    rig_start(rig, ",'transfers':{}");
    transfer(rig, 7, "{'$large':5000000,'id':3}");
    from_peer(rig, json("{'id':1,'result':{'$large':0,'id':3}}"));
    rig_complete(rig);
    expect(rig->log.text, "transferred=44 ");
}
