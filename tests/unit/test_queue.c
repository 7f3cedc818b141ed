/* Places among --max-runs and --max-sessions, and the wait for one. */
#include "rig.h"

static struct rig *fill_the_one_place(void)
{
    struct rig *rig = rig_reset();
    rig->settings->max_runs = 1;
    rig_start(rig, "");
    return rig;
}

static void wait_in_queue(struct rig *rig)
{
    rig_request(rig, ",'queue_ms':100");
    expect_none(to_peer(rig));
    expect_actions(rig, "");
}

static void expect_turn(struct rig *rig, bool has_come)
{
    assert_int_equal(rig->is_woken, has_come);
    rig_tend(rig);
    expect_actions(rig, has_come ? "claim " : "");
}

TEST(a_run_that_will_not_wait_is_refused_at_once)
{
    struct rig *rig = fill_the_one_place();
    rig_request(rig + 1, "");
    expect(to_peer(rig + 1),
           "'code':-32003,'message':'busy: 1 runs are under way; wait, or raise --max-runs'");
    rig_request(rig + 1, ",'queue_ms':0");
    expect(to_peer(rig + 1), "busy: 1 runs are under way; wait");
    expect_actions(rig + 1, "end(-32003) end(-32003) ");
    rig_complete(rig);
    rig_start(rig + 1, "");
}

TEST(places_go_to_those_who_waited_longest)
{
    struct rig *rig = fill_the_one_place();
    wait_in_queue(rig + 2);
    wait_in_queue(rig + 1);
    rig_complete(rig);
    rig_request(rig + 3, "");
    expect(to_peer(rig + 3), "'code':-32003,");
    expect_turn(rig + 1, false);
    expect_turn(rig + 2, true);
    rig_cancel(rig + 2);
    expect_turn(rig + 1, true);
    rig_cancel(rig + 1);
    assert_int_equal(rig->job.service->runs.taken, 0);
    assert_int_equal(rig->job.service->runs.waiting, 0);
}

TEST(the_queue_is_bounded_and_leaving_it_makes_room)
{
    struct rig *rig = fill_the_one_place();
    rig->settings->max_queue = 2;
    wait_in_queue(rig + 1);
    wait_in_queue(rig + 2);
    rig_request(rig + 3, ",'queue_ms':1");
    expect(to_peer(rig + 3), "busy: 1 runs are under way and the queue is full; wait, or raise");
    expect_actions(rig + 3, "end(-32003) ");
    rig_cancel(rig + 1);
    expect(to_peer(rig + 1), "'code':-32009,");
    assert_false(rig[1].is_woken);
    expect_turn(rig + 2, false);
    wait_in_queue(rig + 3);
    rig_complete(rig);
    expect_turn(rig + 2, true);
}

TEST(waiting_ends_after_queue_ms)
{
    struct rig *rig = fill_the_one_place();
    rig_request(rig + 1, ",'queue_ms':1");
    assert_int_equal(rig[1].next_ms, rig->job.service->loop.now_ms + 1);
    expect_none(to_peer(rig + 1));
    rig_wait(rig + 1, 1);
    expect(to_peer(rig + 1), "'code':-32003,'message':'busy: no place came free within queue_ms; "
                             "wait, or raise --max-runs'");
    assert_int_equal(rig->job.service->runs.waiting, 0);
    rig_request(rig + 1, ",'queue_ms':1");
    rig_wait(rig + 1, 1);
    expect(to_peer(rig + 1), "'usage':{'wall_ms':0,'cpu_ms':0,'max_rss_kb':0,");
}

TEST(waiting_costs_a_run_none_of_its_time)
{
    struct rig *rig = fill_the_one_place();
    rig_request(rig + 1, ",'queue_ms':100,'limits':{'deadline_ms':5}");
    rig_wait(rig + 1, 99);
    rig_complete(rig);
    rig_wait(rig + 1, 1); /* its place and its last moment come together */
    rig_wait(rig + 1, 50);
    rig_ready(rig + 1);
    rig_tick(rig + 1, 4);
    rig_complete(rig + 1);
    expect(to_peer(rig + 1), "'usage':{'wall_ms':4,");
    expect_actions(rig + 1, "claim release end(0) ");
}

TEST(sessions_have_places_of_their_own)
{
    struct rig *rig = fill_the_one_place();
    rig->settings->max_sessions = 1;
    from_peer(rig + 1, json("{'id':1,'method':'open_session'}"));
    expect_actions(rig + 1, "claim ");
    from_peer(rig + 2, json("{'id':1,'method':'open_session'}"));
    expect(to_peer(rig + 2), "busy: 1 sessions are under way; wait, or raise --max-sessions");
    from_peer(rig + 2, json("{'id':1,'method':'open_session','params':{'queue_ms':5}}"));
    rig_complete(rig);
    rig_wait(rig + 2, 5);
    expect(to_peer(rig + 2), "within queue_ms; wait, or raise --max-sessions");
}

TEST(a_stopping_broker_or_a_broken_log_admits_nothing)
{
    struct rig *rig = rig_reset();
    rig->is_log_broken = true;
    rig_request(rig, "");
    expect(to_peer(rig), "'code':-32008,'message':'the log is broken'");
    rig->is_log_broken = false;
    rig->job.service->stop_ms = 5;
    rig_request(rig, "");
    expect(to_peer(rig), "'code':-32009,'message':'cancelled: the broker is shutting down'");
    expect_actions(rig, "end(-32008) end(-32009) ");
    assert_int_equal(rig->job.service->runs.taken, 0);
}
