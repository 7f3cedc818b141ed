/* From the command line's program, inputs and files to the request. */
#include "console.h"

#include <unistd.h>

#define ANNOUNCE "'transfers':{'announce':true,'files':{}}"

static void add_input(const char *argument, int fd)
{
    console.reader.inputs[console.settings.input.count] = fd;
    console.settings.input.of[console.settings.input.count++] = argument;
}

static void set_program(int fd)
{
    console.settings.program = "the.py";
    console.reader.program = fd;
}

/* The request, or why there is none. */
static const char *build(void)
{
    struct fault fault;
    if (params_build(&console.reader, &fault))
        return take_message(&console.reader.outbox);
    assert_int_equal(fault.code, RPC_INVALID_PARAMS);
    return string_of(span_of_string(fault.message));
}

TEST(the_request_holds_the_program_its_inputs_and_the_names_of_its_files)
{
    struct reader *reader = console_reset();
    reader->code = SPAN("a\n\"é");
    assert_span(
        span_of_string(build()),
        json("{'jsonrpc':'2.0','id':1,'method':'execute','params':{'stream':true,'tools':[],"
             "'code':'a\\n\\'é'," ANNOUNCE ",'inputs':{}}}"));

    console_reset();
    set_program(console_file(SPAN("x")));
    add_input("a=1.0", -1);
    add_input("b=@file", console_file(SPAN("\xef\xbb\xbf[]\n")));
    console.settings.json = true;
    console.settings.stdin_file = "in";
    console.settings.file.count = 2;
    reader->files[0].name = SPAN("f");
    reader->files[1].name = SPAN("g");
    expect(build(), "{'stream':false,'tools':[],'code':'x','transfers':{'announce':true,"
                    "'files':{'f':1,'g':2},'stdin':3},'inputs':{'a':1.0,'b':   []\n}}}");
}

TEST(a_program_that_is_not_utf8_goes_byte_by_byte)
{
    console_reset()->code = SPAN("\n\"é\x7f\x80z");
    expect(build(), "'code':'\\n\\'\\udcc3\\udca9\x7f\\udc80z'");
    console_reset()->code = SPAN("a\xff");
    expect(build(), "'code':'a\\udcff'");
}

TEST(a_bad_input_is_named)
{
    static const char *const cases[][2] = {
        {"a", "--input a: expected NAME=JSON or NAME=@FILE"},
        {"=1", "--input =1: expected NAME=JSON"},
        {"a=text", "--input a=text: the value is not JSON"},
        {"a=", "--input a=: the value is not JSON"},
        {"a=1,\"b\":2", "the value is not JSON"},
        {"a=\xef\xbb\xbe"
         "1",
         "the value is not JSON"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        console_reset();
        add_input(cases[i][0], -1);
        expect(build(), "%s", cases[i][1]);
    }
}

TEST(a_file_that_cannot_be_read_is_named)
{
    console_reset();
    set_program(-1);
    assert_string_equal(build(), "the.py: Bad file descriptor");
    console_reset();
    add_input("a=@data.json", 399);
    assert_string_equal(build(), "data.json: Bad file descriptor");
}

TEST(an_input_may_come_from_descriptor_0)
{
    console_reset();
    int saved = dup(0);
    dup2(console_file(SPAN("7")), 0);
    add_input("a=@-", 0);
    const char *request = build();
    dup2(saved, 0);
    close(saved);
    expect(request, "'inputs':{'a':7}");
}

TEST(inputs_may_be_as_large_as_the_memory_limit)
{
    static uint8_t digits[3 << 20];
    memset(digits, '1', sizeof digits);
    const size_t most = (1 << 20) - strlen("{\"a\":"), sizes[] = {most, most + 1, sizeof digits};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        console_reset();
        console.settings.limits.of[LIMIT_MEMORY_MB] = 1;
        int fd = console_file((struct span){digits, sizes[i]});
        add_input("a=@file", fd);
        expect(build(),
               i == 0 ? "'inputs':{'$large':1048577,'id':0}" : "too large; raise --memory-mb");
        assert_in_range(lseek(fd, 0, SEEK_CUR), most, 2 << 20);
    }
}

TEST(inputs_cross_as_a_transfer_once_the_request_would_be_too_large)
{
    size_t largest = 0;
    for (size_t size = 1600; size < 1700; size++) {
        console_reset();
        console.settings.limits.of[LIMIT_MESSAGE_BYTES] = 2048;
        add_input(string_of(json("a=%s", repeat('1', size))), -1);
        const char *request = build();
        largest = strstr(request, "$large") ? largest : strlen(request);
    }
    assert_int_equal(largest, 2048 - 256 + 1);
}

TEST(a_program_may_fill_its_message)
{
    size_t largest = 0;
    for (size_t size = 1850; size < 2100; size++) {
        console_reset();
        console.settings.limits.of[LIMIT_MESSAGE_BYTES] = 2048;
        set_program(console_file(span_of_string(repeat('x', size))));
        const char *request = build();
        if (*request == '{')
            largest = strlen(request);
        else
            expect(request, "program too large: it must fit in 2048 bytes");
    }
    assert_int_equal(largest, 2048);
}

TEST(a_request_is_whole_or_fails_when_memory_runs_out)
{
    for (int has_input = 0; has_input < 2; has_input++) {
        for (size_t spared = 0;; spared++) {
            console_reset();
            set_program(console_file(span_of_string(repeat('x', 600))));
            if (has_input) {
                add_input("b=1", -1);
                add_input("a=@file", console_file(span_of_string(repeat('1', 600))));
            }
            allocations_fail(spared, 1);
            struct fault fault;
            bool is_built = params_build(&console.reader, &fault);
            assert_int_equal(is_built, !allocations_restore());
            if (is_built)
                break;
            assert_non_null(strstr(fault.message, " memory"));
        }
    }
}

TEST(an_input_is_never_cut_short_at_the_limit_or_read_past_its_end)
{
    static uint8_t digits[1 << 20];
    memset(digits, '1', sizeof digits);
    console_reset();
    console.settings.limits.of[LIMIT_MEMORY_MB] = 1;
    /* With this much before the file, one of its reads ends right at the limit. */
    add_input(string_of(json("a=%s", repeat('1', 65526))), -1);
    add_input("b=@file", console_file((struct span){digits, sizeof digits}));
    expect(build(), "too large; raise --memory-mb");

    console_reset();
    add_input(string_of(json("%s=11", repeat('n', 506))), -1); /* this fills the buffer */
    expect(build(), "n':11}}}");
}
