/* The reader's side of transfers, and the files that it saves. */
#include "console.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define REFUSED "glovebox: refused to save"

static void transfer(const char *params)
{
    console_tell(json("{'id':9,'method':'transfer','params':{%s}}", params));
}

static void send_file(const char *name, const char *base64)
{
    transfer(string_of(json("'file':'%s','data':'%s'", name, base64)));
}

static void finish(const char *result)
{
    console_tell(json("{'id':1,'result':{%s}}", result));
    console_converse();
}

#define expect_answer(...) expect(take_message(&console.sent), __VA_ARGS__)

TEST(inputs_files_and_stdin_are_read_in_pieces_until_the_program_begins)
{
    struct reader *reader = console_reset();
    console.settings.limits.of[LIMIT_MESSAGE_BYTES] = 256 + 83;
    console.settings.file.count = 2;
    console.settings.stdin_file = "in";
    buffer_put(&reader->large_inputs, span_of_string(repeat('\xff', 61)));
    reader->files[0].fd = console_file(span_of_string(repeat('\xff', 61)));
    reader->files[1].fd = -1;
    reader->files[2].fd = console_file(SPAN("g"));
    static const char *const requests[] = {"0", "0", "0", "1", "1", "1", "2", "3", "4", "0.5"};
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        transfer(string_of(json("'read':%s", requests[i])));
    transfer("'begin':1");
    transfer("'read':0");
    finish("");
    for (int id = 0; id < 2; id++) {
        expect_answer("{'jsonrpc':'2.0','id':9,'result':'%s'}", repeat('/', 80));
        expect_answer("'result':'/w=='");
        expect_answer("'result':''");
    }
    expect_answer("'id':9,'error':{'code':-32602,'message':'Bad file descriptor'");
    expect_answer("'result':'Zw=='");
    expect_answer("there is nothing to read under that id");
    expect_answer("read must be a whole number");
    expect_answer("'result':null}");
    expect_answer("there is nothing to read under that id");
}

TEST(stdin_has_its_place_after_the_most_files_that_can_be_given)
{
    struct reader *reader = console_reset();
    console.settings.file.count = WORDS_MAX;
    console.settings.stdin_file = "in";
    assert_true(console.settings.file.count < COUNT_OF(reader->files));
    reader->files[console.settings.file.count].fd = console_file(SPAN("g"));
    transfer("'read':257");
    finish("");
    expect_answer("'result':'Zw=='");
}

TEST(a_piece_has_at_most_192_kib)
{
    struct reader *reader = console_reset();
    for (int i = 0; i < 2; i++)
        buffer_put(&reader->large_inputs, span_of_string(repeat('x', 100000)));
    transfer("'read':0");
    transfer("'read':1");
    finish("");
    assert_int_equal(reader->large_inputs_sent, 196608);
    take_message(&console.sent);
    expect_answer("there is nothing to read under that id");
}

TEST(a_piece_without_memory_is_not_sent_in_part)
{
    for (size_t spared = 0;; spared++) {
        struct reader *reader = console_reset();
        buffer_put(&reader->large_inputs, span_of_string(repeat('x', 1000)));
        transfer("'read':0");
        allocations_fail(spared, 1);
        finish("");
        if (!allocations_restore())
            break;
        if (console.sent.queue.size > 0)
            expect_answer("'id':9,'error':{'code':-32603,");
    }
}

TEST(json_shows_a_large_value_and_streamed_files_in_their_places)
{
    console_reset();
    console.settings.json = true;
    transfer("'write':0,'data':'WzEs'");
    send_file("a", "AAAA");
    send_file("a", "BB==");
    send_file("b", "");
    transfer("'write':2,'data':'WzEs'");
    transfer("'write':2,'data':'Ml0='");
    finish("'x':0,'value':{'$large':5,'id':2},'y':0");
    assert_span(
        span_of_string(console.printed),
        json("{'id':1,'result':{'files':{'a':'AAAABB==','b':''},'x':0,'value':[1,2],'y':0}}\n"));
    assert_string_equal(console.complained, "");
    assert_int_equal(console.reader.status, 0);
    for (int i = 0; i < 6; i++)
        expect_answer("'result':null}");
}

TEST(json_stays_json_whatever_was_written)
{
    static const struct {
        const char *transfer, *response;
    } cases[] = {
        {"'write':1,'data':'WzEs'", "{'id':1,'result':{'value':{'$large':3,'id':1}}}"},
        {"'write':1,'data':'MQ=='", "{'id':1,'result':{'value':{'id':1}}}"},
        {"'file':'a','data':''", "{'id':1,'result':{'files':{}}}"},
        {"'file':'a','data':''", "{'id':1,'error':{'code':1}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        console_reset();
        console.settings.json = true;
        transfer(cases[i].transfer);
        console_tell(json("%s", cases[i].response));
        console_converse();
        assert_span(span_of_string(console.printed), json("%s\n", cases[i].response));
        assert_string_equal(console.complained, "");
    }
}

TEST(json_that_lacks_a_part_for_want_of_memory_changes_the_status)
{
    for (int part = 0; part < 3; part++) {
        struct reader *reader = console_reset();
        console.settings.json = true;
        *(bool *[]){&reader->value.failed, &reader->returned.failed, &reader->lost_output}[part] =
            true;
        finish("");
        assert_int_equal(reader->status, 3);
    }
}

TEST(a_bad_piece_is_refused)
{
    static const char *const cases[][2] = {
        {"", "a transfer must have data"},
        {"'file':'a','data':1", "a transfer must have data"},
        {"'file':'../a','data':''", "name must be a plain relative path"},
        {"'file':1,'data':''", "write must be a whole number"},
        {"'write':1,'data':'*'", "the data is not base64"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        console_reset();
        console.settings.json = true;
        transfer(cases[i][0]);
        finish("");
        expect_answer("%s", cases[i][1]);
    }
}

TEST(what_a_run_returns_is_bounded_and_kept_only_for_json)
{
    for (size_t size = 0; size <= 8000; size += 8000) {
        for (uint64_t excess = 0; excess < 2; excess++) {
            struct reader *reader = console_reset();
            uint64_t charge = size ? 2 * 6000 + strlen("'a'") : (size_t)2 * 4096;
            reader->received = ((512U + 64) << 20) - charge + excess;
            send_file("a", repeat('A', size));
            transfer(string_of(json("'write':1,'data':'%s'", repeat('A', size))));
            finish("");
            expect_answer("'result':null");
            expect_answer(excess ? "a run may return no more than" : "'result':null");
            assert_int_equal(reader->value.size + reader->returned.size, 0);
        }
    }
}

TEST(each_folder_in_a_new_name_counts_as_much_as_a_piece)
{
    struct reader *reader = console_reset();
    for (int i = 0; i < 2; i++)
        send_file("a/b/c\\/d", "");
    finish("");
    assert_int_equal(reader->received, (2 + 3) * 4096);
}

TEST(files_in_the_result_count_too_if_they_are_saved)
{
    for (int is_kept = 0; is_kept < 2; is_kept++) {
        struct reader *reader = console_reset();
        if (is_kept)
            console_keep_files();
        reader->received = ((512U + 64) << 20) - 4096;
        finish("'files':{'a':'','b':'','c':''}");
        assert_int_equal(reader->status, is_kept ? 3 : 0);
        if (is_kept)
            assert_string_equal(console.complained, "glovebox: a run may return no more than "
                                                    "--scratch-mb and --memory-mb together\n");
    }
}

TEST(files_that_are_not_kept_are_mentioned)
{
    for (int is_streamed = 0; is_streamed < 2; is_streamed++) {
        console_reset();
        if (is_streamed)
            send_file("a", "");
        finish(is_streamed ? "" : "'files':{'a':''}");
        assert_string_equal(
            console.complained,
            "glovebox: the program left files in out/; give --out DIR to keep them\n");
        assert_int_equal(console.reader.status, 0);
    }
}

TEST(files_are_saved_beneath_the_folder_with_the_usual_modes)
{
    console_reset();
    console_keep_files();
    mode_t mask = umask(0);
    send_file("d/e/a.txt", "Z2xv");
    send_file("d/e/a.txt", "Zw==");
    send_file("d/\\u00e9", "Zw==");
    send_file("c", "Z2xv");
    finish("'files':{'c':'Zw==','empty':'','bad':1,'after':''}");
    umask(mask);
    assert_string_equal(console.complained, "");
    assert_int_equal(console.reader.status, 0);
    assert_string_equal(console_read("out/d/e/a.txt"), "glog");
    assert_string_equal(console_read("out/d/é"), "g");
    assert_string_equal(console_read("out/c"), "g");
    assert_string_equal(console_read("out/empty"), "");
    assert_string_equal(console_read("out/bad"), "(none)");
    struct stat status;
    assert_true(fstatat(console.top, "out/d", &status, 0) == 0 &&
                status.st_mode == (S_IFDIR | 0777));
    assert_true(fstatat(console.top, "out/c", &status, 0) == 0 &&
                status.st_mode == (S_IFREG | 0666));
}

TEST(a_name_that_is_hidden_or_unprintable_is_refused_once)
{
    static const char *const names[] = {".git/x", "a/.x", "x\\n"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        console_reset();
        console_keep_files();
        send_file("before", "");
        send_file(names[i], "Zw==");
        send_file(names[i], "Zw==");
        finish("");
        assert_memory_equal(console.complained, REFUSED, strlen(REFUSED));
        assert_string_equal(strchr(console.complained, '\n'), "\n");
        assert_string_equal(console_read("x"), "(none)");
        assert_string_equal(console_read("out/before"), "");
        assert_int_equal(console.reader.status, 3);
    }
}

TEST(a_name_may_have_1024_bytes)
{
    for (size_t excess = 0; excess < 2; excess++) {
        console_reset();
        console_keep_files();
        struct transcript name = {0};
        for (int i = 0; i < 5; i++)
            transcribe(&name, "%s/", repeat('d', 199));
        transcribe(&name, "%s", repeat('f', 24 + excess));
        send_file(name.text, "");
        finish("");
        assert_int_equal(strstr(console.complained, REFUSED) != NULL, excess);
        assert_int_equal(console.reader.status, excess ? 3 : 0);
    }
}

TEST(a_folder_that_cannot_be_made_is_told)
{
    console_reset();
    console_keep_files();
    send_file(string_of(json("%s/a", repeat('d', 256))), "");
    finish("");
    expect(console.complained, "d/a: File name too long\n");
}

TEST(saving_follows_no_link_and_writes_through_none)
{
    console_reset();
    console_keep_files();
    int target = openat(console.top, "target", O_WRONLY | O_CREAT, 0600);
    assert_true(save_write(target, SPAN("old")) && close(target) == 0);
    assert_int_equal(symlinkat("..", console.top, "out/up") |
                         symlinkat("../target", console.top, "out/soft") |
                         linkat(console.top, "target", console.top, "out/hard", 0),
                     0);
    finish("'files':{'up/target':'Zw==','up/a/b':'','soft':'Zw==','hard':'Zw=='}");
    assert_string_equal(console.complained, "glovebox: can't save up/target: Not a directory\n"
                                            "glovebox: can't save up/a/b: Not a directory\n"
                                            "glovebox: can't save soft: File exists\n");
    assert_string_equal(console_read("target"), "old");
    assert_string_equal(console_read("out/hard"), "g");
}

TEST(a_file_ends_at_its_first_bad_piece)
{
    console_reset();
    console_keep_files();
    send_file("a", "Z2xv");
    send_file("a", "*");
    send_file("a", "Z2xv");
    finish("");
    assert_string_equal(console.complained, "glovebox: can't save \"a\": it is not base64\n");
    assert_string_equal(console_read("out/a"), "glo");
}

TEST(a_piece_that_cannot_be_written_or_decoded_for_want_of_memory_is_told)
{
    for (int is_full = 0; is_full < 2; is_full++) {
        struct reader *reader = console_reset();
        buffer_put(&reader->saver.name, json("'a'"));
        reader->saver.file = open(is_full ? "/dev/full" : "/dev/null", O_WRONLY);
        send_file("a", "Z2xv");
        allocations_fail(0, !is_full);
        finish("");
        assert_non_null(strstr(console.complained, "glovebox: can't save \"a\": "));
        assert_int_equal(reader->status, 3);
    }
}

TEST(whichever_allocation_fails_the_results_are_whole_or_the_loss_is_told)
{
    for (int has_out = 0; has_out < 2; has_out++) {
        bool has_failed = true;
        for (size_t spared = 0; has_failed; spared++) {
            struct reader *reader = console_reset();
            console.settings.json = true;
            if (has_out)
                console_keep_files();
            send_file("a", "Z2xv");
            send_file("a", "dmVi");
            transfer("'write':1,'data':'MQ=='");
            allocations_fail(spared, 1);
            finish("'value':{'$large':1,'id':1}");
            has_failed = allocations_restore();
            if (reader->status != 0) {
                assert_true(has_failed && reader->status == 3);
                assert_non_null(strstr(console.complained, "Cannot allocate memory"));
                continue;
            }
            assert_string_equal(console_read("out/a"), has_out ? "gloveb" : "(none)");
            /* A transfer that is refused is the engine's to report. */
            if (!strstr(string_of(drain(&console.sent)), "-32603"))
                assert_span(span_of_string(console.printed),
                            json("{'id':1,'result':{'files':{'a':'Z2xvdmVi'},'value':1}}\n"));
        }
    }
}
