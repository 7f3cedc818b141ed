/* The referee as a run ends: its timers, its signals and its one terminal response. */
#include "model/referee.h"

#include "model/request.h"
#include "support/heap.h"

#include <stdio.h>

enum {
    START_MS = 90000,
    TERM_MS = 200,
    EXIT_MS = 1000,
};

static const char *const stream_names[] = {"stdout", "stderr"};

static bool is_over_memory(const struct judged_run *run)
{
    return run->usage.max_rss_kb > run->limits.of[LIMIT_MEMORY_MB] * 1024;
}

/* `spent_ms` is an estimate of the wall time that counts towards the timeout. */
static bool is_over_time(const struct referee *referee, uint64_t spent_ms)
{
    const struct judged_run *run = &referee->run;
    uint64_t timeout = run->limits.of[LIMIT_TIMEOUT_MS];
    return spent_ms >= timeout || run->usage.cpu_ms >= timeout ||
           referee->now_ms - run->ready_ms >= run->limits.of[LIMIT_DEADLINE_MS];
}

static bool is_grace_over(const struct referee *referee)
{
    const struct judged_run *run = &referee->run;
    return referee->now_ms - run->signalled_ms >= (run->verdict == RPC_TIMEOUT ? TERM_MS : EXIT_MS);
}

void referee_signal(struct referee *referee, bool kill)
{
    struct judged_run *run = &referee->run;
    REQUIRE(run->is_open && run->is_ready && !run->is_released);
    if (!run->is_signalled) {
        run->is_signalled = true;
        run->signalled_ms = referee->now_ms;
        if (referee->event.cause == RPC_CRASHED)
            run->verdict = RPC_CRASHED;
        else
            run->verdict = is_over_memory(run) ? RPC_MEMORY_LIMIT : RPC_TIMEOUT;
        REQUIRE(kill == (run->verdict != RPC_TIMEOUT));
        REQUIRE(kill || is_over_time(referee, run->most_spent_ms));
    }
    run->is_killed |= kill;
}

void referee_check_timers(const struct referee *referee, const struct usage *usage, bool is_visible)
{
    const struct judged_run *run = &referee->run;
    if (!run->is_open)
        return;
    if (!run->is_ready) {
        REQUIRE(referee->now_ms - run->acquired_ms < START_MS);
        return;
    }
    REQUIRE(run->is_killed ||
            (is_visible && !is_over_memory(run) && run->usage.max_rss_kb == usage->max_rss_kb &&
             run->usage.cpu_ms == usage->cpu_ms));
    if (run->is_signalled)
        REQUIRE(!is_grace_over(referee));
    else
        REQUIRE(!is_over_time(referee, run->least_spent_ms));
}

/* Is the text `printed`, but for `dropped` bytes in one place, where the mark stands? */
static bool is_excerpt(struct span text, struct span mark, size_t dropped,
                       const struct judged_stream *stream)
{
    size_t kept = text.size - mark.size, total = kept + dropped;
    if (mark.size > text.size || total < stream->settled || total > stream->printed.size)
        return false;
    const uint8_t *printed = stream->printed.bytes;
    size_t head = 0, tail = 0;
    while (head < kept && text.bytes[head] == printed[head])
        head++;
    while (tail < kept && text.bytes[text.size - 1 - tail] == printed[total - 1 - tail])
        tail++;
    for (size_t cut = kept - tail; cut <= head; cut++)
        if (span_begins(span_from(text, cut), mark))
            return true;
    return false;
}

static void check_stream(const struct judged_run *run, const struct value *data, size_t index)
{
    const struct judged_stream *stream = &run->streams[index];
    const struct value *string = value_member(data, stream_names[index]);
    struct span text = value_text(string);
    size_t dropped =
        (size_t)value_number(value_member(value_member(data, "dropped"), stream_names[index]));
    char mark[64];
    snprintf(mark, sizeof mark, "\n[... %zu bytes dropped ...]\n", dropped);
    REQUIRE(string->raw.size - 2 <= run->limits.of[LIMIT_OUTPUT_BYTES]);
    REQUIRE(is_excerpt(text, SPAN_EMPTY, dropped, stream) ||
            is_excerpt(text, span_of_string(mark), dropped, stream));
    /* A notification that found no memory is missing, and has ended the run. */
    if (request_asks_stream(run->request.body) && run->recorded_code != RPC_INTERNAL_ERROR)
        REQUIRE(span_equals(tape_span(&stream->streamed), text));
}

static void check_data(const struct referee *referee, const struct value *data)
{
    const struct judged_run *run = &referee->run;
    const struct value *usage = value_member(data, "usage");
    check_stream(run, data, 0);
    check_stream(run, data, 1);
    REQUIRE(value_number(value_member(usage, "wall_ms")) ==
            (double)(run->is_ready ? referee->now_ms - run->ready_ms : 0));
    REQUIRE(value_number(value_member(usage, "cpu_ms")) == (double)run->usage.cpu_ms);
    REQUIRE(value_number(value_member(usage, "max_rss_kb")) == (double)run->usage.max_rss_kb);
    REQUIRE(value_number(value_member(usage, "tool_calls")) <= (double)run->asked);
    REQUIRE(value_number(value_member(usage, "tool_calls")) >= (double)run->recorded);
}

static bool is_valid_claim(const struct message *claim)
{
    static const struct shape error_shapes[] = {{"type", VALUE_STRING, true},
                                                {"message", VALUE_STRING, true},
                                                {"traceback", VALUE_STRING, true}};
    const struct value *value = value_member(claim->body, "value");
    const struct value *error = value_member_unless_null(claim->body, "error");
    const struct shape shapes[] = {
        {"status", VALUE_STRING, true},  {"stdout", VALUE_STRING, false},
        {"stderr", VALUE_STRING, false}, {"value", value ? value->type : VALUE_NULL, false},
        {"files", VALUE_OBJECT, false},  {"error", VALUE_OBJECT, false},
    };
    return span_equals(value_raw(claim->id), SPAN("1")) &&
           shape_fits(claim->body, shapes, COUNT_OF(shapes)) &&
           shape_is_files(value_member(claim->body, "files")) &&
           value_is(value_member(claim->body, "status"), error ? "error" : "completed") &&
           (!error || shape_fits(error, error_shapes, COUNT_OF(error_shapes)));
}

/* A valid result may carry the last of the output. */
static void note_claim(struct judged_run *run)
{
    for (size_t i = 0; i < 2; i++) {
        const struct value *text = value_member_unless_null(run->claim.body, stream_names[i]);
        tape_put(&run->streams[i].printed, text ? text->text : SPAN_EMPTY);
    }
}

static bool have_same(const struct value *ours, const struct value *theirs, const char *name)
{
    return span_equals(value_raw(value_member(ours, name)), value_raw(value_member(theirs, name)));
}

static void check_result(const struct judged_run *run, const struct message *response)
{
    const struct value *result = response->body, *claimed = run->claim.body;
    const struct value *error = value_member(result, "error");
    const struct value *value = value_member(result, "value");
    const struct value *files = value_member(result, "files");
    REQUIRE(result->count == 5U + (error != NULL) + (value != NULL) + (files != NULL));
    REQUIRE(value_is(value_member(result, "status"), error ? "error" : "completed"));
    if (value_is(value_member(error, "type"), "ResultTooLarge") && !value && !files &&
        response->size + claimed->raw.size + RPC_ENVELOPE_ROOM >
            run->limits.of[LIMIT_MESSAGE_BYTES])
        return;
    REQUIRE(have_same(result, claimed, "value"));
    REQUIRE(span_equals(value_raw(files), value_raw(value_member_unless_null(claimed, "files"))));
    const struct value *claimed_error = value_member(claimed, "error");
    REQUIRE(have_same(error, claimed_error, "type") && have_same(error, claimed_error, "message") &&
            have_same(error, claimed_error, "traceback"));
}

/* Has anything happened that ends a run with this code? The first verdict stands. */
static bool is_justified(const struct referee *referee, enum fault_code code)
{
    const struct judged_run *run = &referee->run;
    bool has_claim = is_valid_claim(&run->claim);
    if (code == RPC_INTERNAL_ERROR && heap_failures() > run->earlier_failures)
        return true;
    if (run->is_signalled && run->verdict == RPC_CRASHED &&
        referee->event.cause == RPC_FORBIDDEN_CALL)
        return code == RPC_FORBIDDEN_CALL;
    if (run->is_signalled)
        return code == run->verdict && (referee->event.must_end || is_grace_over(referee) ||
                                        heap_failures() > run->earlier_failures);
    if (code == RPC_OK || code == RPC_MEMORY_LIMIT)
        return has_claim && is_over_memory(run) == (code == RPC_MEMORY_LIMIT);
    if (code == referee->event.cause)
        return true;
    if (code == RPC_PROTOCOL_BROKEN)
        return (run->is_finished && !has_claim) || run->outstanding == 64 ||
               run->read_inward + (run->asked - run->counted) * 512 >
                   64 * run->limits.of[LIMIT_MESSAGE_BYTES];
    if (code == RPC_TOO_MANY_CALLS)
        return run->asked > run->limits.of[LIMIT_TOOL_CALLS];
    return code == RPC_CANCELLED && referee->connection->input_ended && run->asked > run->counted;
}

void referee_check_terminal(struct referee *referee, const struct message *response)
{
    struct judged_run *run = &referee->run;
    enum fault_code code = message_code(response);
    const struct value *data =
        code == RPC_OK ? response->body : value_member(response->body, "data");
    run->is_open = false;
    REQUIRE(span_equals(response->id->raw, run->request.id->raw));
    REQUIRE(is_justified(referee, code));
    REQUIRE(run->is_recorded && run->recorded_code == code);
    if (is_valid_claim(&run->claim))
        note_claim(run);
    if (code == RPC_OK) {
        for (size_t i = 0; i < 2; i++)
            run->streams[i].settled = run->streams[i].printed.size;
        check_result(run, response);
    }
    if (code != RPC_INTERNAL_ERROR || data)
        check_data(referee, data);
}

void referee_record_end(struct referee *referee, const struct end_record *record)
{
    struct judged_run *run = &referee->run;
    REQUIRE(run->is_open && run->is_released && !run->is_recorded);
    REQUIRE(record->usage.tool_calls <= run->limits.of[LIMIT_TOOL_CALLS]);
    /* Each call is recorded, but for one that ends the run because input has ended. */
    REQUIRE(record->usage.tool_calls - run->recorded <= referee->connection->input_ended);
    run->is_recorded = true;
    run->recorded_code = record->code;
}
