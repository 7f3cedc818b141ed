/* What `glovebox run` prints, and the status with which it exits. */
#include "console.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#define BEGIN "{'id':9,'method':'transfer','params':{'begin':true}}"
#define COMPLETED "{'id':1,'result':{'status':'completed'}}"

static void print(const char *stream, const char *text)
{
    console_tell(json("{'method':'output','params':{'stream':'%s','text':'%s'}}", stream, text));
}

TEST(a_terminal_gets_escapes_and_anything_else_the_very_bytes)
{
    const char *text = "a\\u001b\\t\\r\\n\\rb\\u202e\\u0001\\né";
    for (int terminal = 1; terminal <= 2; terminal++) {
        assert_true((size_t)terminal < COUNT_OF(console.reader.is_terminal));
        console_reset()->is_terminal[terminal] = true;
        print("stdout", text);
        print("stderr", text);
        console_tell(json("not JSON"));
        console_tell(json(COMPLETED));
        print("stdout", "too late");
        console_converse();
        assert_string_equal(terminal == 1 ? console.printed : console.complained,
                            "a\\u001b\t\r\n\\u000db\\u202e\\u0001\né");
        assert_string_equal(terminal == 2 ? console.printed : console.complained,
                            "a\x1b\t\r\n\rb\xe2\x80"
                            "\xae\x01\né"); /* NOLINT(misc-misleading-*) */
        assert_true(console.reader.is_answered && console.reader.status == 0);
    }
}

TEST(once_a_program_has_begun_it_cannot_claim_a_usage_error_or_a_broken_host)
{
    static const struct {
        const char *response;
        unsigned before, after;
    } cases[] = {
        {"'error':{'code':-32008}", 4, 3},
        {"'error':{'code':-32602}", 2, 3},
        {"'error':{'code':-32700}", 2, 3},
        {"'error':{'code':-32002}", 3, 3},
        {"'result':{'error':{'type':'InvalidRequest'}}", 2, 1},
        {"'result':{'error':{'type':'ValueError'}}", 1, 1},
        {"'result':{}", 0, 0},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        console_reset();
        if (i % 2)
            console_tell(json(BEGIN));
        console_tell(json("{'id':1,%s}", cases[i / 2].response));
        console_converse();
        assert_int_equal(console.reader.status, i % 2 ? cases[i / 2].after : cases[i / 2].before);
    }
}

TEST(an_error_is_shown_by_its_traceback_if_the_program_has_one)
{
    static const struct {
        bool has_begun;
        const char *response, *shown;
    } cases[] = {
        {true, "'result':{'error':{'type':'T','message':'m','traceback':'t'}}", "t"},
        {true, "'result':{'error':{'type':'T','message':'m','traceback':''}}", "glovebox: T: m\n"},
        {false, "'result':{'error':{'type':'T','message':'m','traceback':'t'}}",
         "glovebox: T: m\n"},
        {true, "'error':{'code':1,'message':'m'}", "glovebox: m\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        console_reset()->has_begun = cases[i].has_begun;
        console_tell(json("{'id':1,%s}", cases[i].response));
        console_converse();
        assert_string_equal(console.complained, cases[i].shown);
        assert_string_equal(console.printed, "");
    }
}

TEST(output_that_cannot_be_written_is_told_once_and_changes_the_status)
{
    console_reset();
    console.stdout_fd = open("/dev/full", O_WRONLY);
    print("stdout", "a");
    print("stdout", "b");
    print("stderr", "c");
    console_tell(json(COMPLETED));
    console_converse();
    close(console.stdout_fd);
    assert_string_equal(console.complained,
                        "glovebox: can't write the output: No space left on device\nc");
    assert_int_equal(console.reader.status, 3);
}

TEST(output_that_finds_no_memory_is_told_and_changes_the_status)
{
    for (int fd = 1; fd <= 2; fd++) {
        for (size_t spared = 0; spared < 2; spared++) {
            console_reset()->is_terminal[fd] = true;
            print(fd == 1 ? "stdout" : "stderr", "a");
            console_tell(json(COMPLETED));
            allocations_fail(spared, 1);
            console_converse();
            assert_string_equal(console.complained,
                                "glovebox: can't write the output: Cannot allocate memory\n");
            assert_int_equal(console.reader.status, 3);
        }
    }
}

TEST(a_message_that_is_lost_ends_the_run_unless_the_response_came_first)
{
    static const char *const causes[] = {"Cannot allocate memory", "too large", "badly framed"};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        struct reader *reader = console_reset();
        if (i == 1)
            console.settings.limits.of[LIMIT_MESSAGE_BYTES] = 2048;
        if (i == 2)
            assert_true(save_write(console.broker, SPAN("?\r\n\r\n")));
        print("stdout", repeat('x', 70000)); /* more than one read */
        console_tell(json(COMPLETED));
        allocations_fail(0, i == 0);
        console_converse();
        assert_non_null(strstr(console.complained, "glovebox: lost a message from the broker: "));
        assert_non_null(strstr(console.complained, causes[i]));
        assert_true(reader->is_answered && reader->status == 3);
    }
    console_reset();
    assert_true(save_write(console.broker, frame_of(json(COMPLETED))) &&
                save_write(console.broker, SPAN("?\r\n\r\n")));
    console_converse();
    assert_true(console.reader.is_answered && console.reader.status == 0);
}

TEST(a_long_request_arrives_whole_and_a_broker_that_has_gone_answers_nothing)
{
    for (int has_gone = 0; has_gone < 2; has_gone++) {
        struct reader *reader = console_reset();
        for (int i = 0; i < 30; i++)
            assert_true(outbox_send_raw(&reader->outbox, span_of_string(repeat('x', 100000))));
        if (has_gone)
            assert_int_equal(shutdown(reader->broker, SHUT_WR), 0);
        console_converse();
        assert_int_equal(console.sent.queue.size, has_gone ? 0 : 3000000);
        assert_false(reader->is_answered);
    }
}

static void *empty_pipe(void *fd)
{
    static char bytes[100001];
    size_t size = 0;
    for (ssize_t more; (more = read(*(int *)fd, bytes + size, 1000)) > 0;)
        size += (size_t)more;
    return bytes;
}

TEST(writing_waits_for_a_descriptor_that_does_not_block)
{
    int ends[2];
    pthread_t thread;
    void *arrived;
    assert_int_equal(pipe(ends), 0);
    assert_true(fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 4096) > 0);
    assert_int_equal(pthread_create(&thread, NULL, empty_pipe, ends), 0);
    struct span text = json("%sy", repeat('x', 98999));
    bool is_written = save_write(ends[1], text);
    close(ends[1]);
    pthread_join(thread, &arrived);
    close(ends[0]);
    assert_true(is_written);
    assert_string_equal(arrived, string_of(text));
}

TEST(single_bytes_are_sent_and_read)
{
    struct reader *reader = console_reset();
    console.is_slow = true;
    assert_true(outbox_send_raw(&reader->outbox, SPAN("abc")));
    struct span frame =
        frame_of(json(COMPLETED "%s", repeat(' ', 65537 - 25 - json(COMPLETED).size)));
    /* That is one full read, and one byte more. */
    assert_int_equal(send(console.broker, frame.bytes, frame.size, 0), 65537);
    console_converse();
    assert_span(drain(&console.sent), SPAN("abc"));
    assert_int_equal(console.waits, 2);
    assert_true(reader->is_answered);
}

TEST(half_a_response_is_no_answer)
{
    struct reader *reader = console_reset();
    assert_true(save_write(console.broker, SPAN("Content-Length: 2\r\n\r\n{")));
    console_converse();
    assert_false(reader->is_answered);
}
