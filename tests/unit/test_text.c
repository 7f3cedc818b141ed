/* UTF-8, JSON strings, base64, and the numbers that cJSON handles. */
#include "support.h"

#include "wire/ascii.h"
#include "wire/base64.h"
#include "wire/fields.h"
#include "wire/text.h"

#include <ctype.h>
#include <stdlib.h>

static struct span apply(void (*put)(struct buffer *, struct span), struct span input)
{
    struct buffer buffer = {0};
    put(&buffer, input);
    const char *text = string_of(buffer_span(&buffer));
    buffer_free(&buffer);
    return span_of_string(text);
}

static bool decodes_to(struct span string, struct span expected)
{
    uint8_t bytes[64];
    size_t size;
    return text_decode(string, bytes, sizeof bytes, &size) &&
           span_equals((struct span){bytes, size}, expected);
}

TEST(every_code_point_survives_utf8_but_the_surrogates)
{
    for (int32_t point = 0; point <= 0x110000; point++) {
        uint8_t bytes[UTF8_MAX_SIZE];
        size_t size = utf8_encode((uint32_t)point, bytes);
        struct cursor whole = {bytes, size, 0}, cut = {bytes, size - 1, 0};
        bool is_valid = point < 0xd800 || (point > 0xdfff && point < 0x110000);
        assert_true(utf8_next(&whole) == (is_valid ? point : UTF8_INVALID));
        assert_int_equal(whole.at, is_valid ? size : 1);
        assert_true(utf8_next(&cut) == UTF8_INVALID);
    }
}

TEST(strings_decode)
{
    assert_true(decodes_to(json("'a\\'\\\\\\/\\b\\f\\n\\r\\t'"), SPAN("a\"\\/\b\f\n\r\t")));
    assert_true(decodes_to(json("'a\\u0000b'"), SPAN("a\0b")));
    assert_true(decodes_to(json("'\\u00E9\\u20ac\\ud83d\\ude00'"), SPAN("é€😀")));
    assert_true(decodes_to(json("'\\ud83dx\\ude00'"), SPAN("\ufffdx\ufffd")));
    assert_true(decodes_to(json("'\\ud83d\\ud83d\\ude00\\ud83d\\n'"), SPAN("\ufffd😀\ufffd\n")));
}

TEST(decoding_respects_the_capacity)
{
    uint8_t bytes[4];
    size_t size;
    assert_true(text_decode(json("'a\\u20ac'"), bytes, sizeof bytes, &size));
    assert_false(text_decode(json("'ab\\u20ac'"), bytes, sizeof bytes, &size));
}

TEST(a_word_matches_only_a_string_that_spells_it)
{
    assert_true(text_is(json("'\\u006fk'"), "ok"));
    assert_false(text_is(json("'ok\\u0000'"), "ok"));
    assert_false(text_is(json("'OK'"), "ok"));
    assert_false(text_is(json("[ok]"), "ok"));
    assert_false(text_is(SPAN_EMPTY, ""));
}

TEST(every_ascii_byte_escapes_at_its_stated_cost_and_comes_back)
{
    for (uint8_t byte = 0; byte < 0x80; byte++) {
        struct transcript quoted = {0};
        transcribe(&quoted, "\"%s\"", string_of(apply(text_put_escaped, (struct span){&byte, 1})));
        assert_int_equal(quoted.size - 2, text_escaped_size(byte));
        assert_true(decodes_to(span_of_string(quoted.text), (struct span){&byte, 1}));
    }
}

TEST(anything_can_be_made_printable_ascii)
{
    assert_span(apply(text_put_ascii, SPAN("a\n\x7fé😀\xff")),
                SPAN("a\\u000a\\u007f\\u00e9\\ud83d\\ude00\\udcff"));
}

TEST(base64_goes_both_ways)
{
    static const char *const cases[][2] = {
        {"", ""}, {"g", "Zw=="}, {"gl", "Z2w="}, {"glo", "Z2xv"}, {"\xfb\xff\xbf!", "+/+/IQ=="}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct span bytes = span_of_string(cases[i][0]), text = span_of_string(cases[i][1]);
        struct buffer decoded = {0};
        assert_span(apply(base64_put_encoded, bytes), text);
        assert_true(base64_put_decoded(&decoded, text));
        assert_span(buffer_span(&decoded), bytes);
        buffer_free(&decoded);
    }
}

TEST(bad_base64_is_refused)
{
    static const char *const texts[] = {
        "Z", "Zw", "Zw=", "Z===", "====", "Zw==Zw==", "Z w=", "-_-_"};
    struct buffer decoded = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(base64_put_decoded(&decoded, span_of_string(texts[i])));
    buffer_free(&decoded);
}

TEST(counts_are_whole_and_saturate)
{
    static const struct {
        const char *text;
        uint64_t count;
    } good[] = {{"0", 0}, {"5.0", 5}, {"5e3", 5000}, {"1e999", FIELDS_MAX_COUNT}};
    static const char *const bad[] = {"-1", "0.5", "\"5\"", "true", "-1e999"};
    uint64_t count;
    struct fault fault;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(fields_read_count(span_of_string(good[i].text), "n", 0, &count, &fault));
        assert_int_equal(count, good[i].count);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(fields_read_count(span_of_string(bad[i]), "n", 0, &count, &fault));
        assert_int_equal(fault.code, RPC_INVALID_PARAMS);
        assert_string_equal(fault.message, "n must be a whole number, at least 0");
    }
}

TEST(a_failed_buffer_stays_failed)
{
    struct buffer buffer = {0};
    assert_false(buffer_reserve(&buffer, SIZE_MAX));
    allocations_fail(0, 1);
    buffer_put(&buffer, SPAN("a"));
    allocations_restore();
    buffer_put(&buffer, SPAN("b"));
    assert_true(buffer.failed);
    assert_int_equal(buffer.size, 0);
}

TEST(character_classes_agree_with_the_c_library)
{
    for (int byte = -1; byte < 256; byte++) {
        char text[] = {(char)byte, '\0'};
        assert_int_equal(ascii_is_digit(byte), isdigit(byte) != 0);
        assert_int_equal(ascii_to_lower(byte), tolower(byte));
        assert_int_equal(ascii_hex_value(byte), isxdigit(byte) ? strtol(text, NULL, 16) : -1);
        assert_int_equal(ascii_is_token(byte),
                         isalnum(byte) || (byte > 0 && strchr("!#$%&'*+-.^_`|~", byte)));
    }
}

/* The table in RFC 3629, section 4: which second bytes may follow which first. */
static bool may_follow(int lead, int second)
{
    int least = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    int most = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    return lead >= 0xc2 && lead <= 0xf4 && second >= least && second <= most;
}

TEST(the_first_two_bytes_decide_what_is_utf8)
{
    for (int lead = 0x80; lead < 256; lead++) {
        assert_int_equal(utf8_size_from_lead(lead) == 1, lead / 64 == 2);
        for (int second = 0; second < 256; second++) {
            struct cursor cursor = {(uint8_t[]){(uint8_t)lead, (uint8_t)second, 0x80, 0x80, 0x80},
                                    5, 0};
            bool is_valid = may_follow(lead, second);
            assert_true((utf8_next(&cursor) != UTF8_INVALID) == is_valid);
            assert_true(cursor.at == (!is_valid ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4));
        }
    }
}

TEST(surrogates_pair_up_to_their_very_ends)
{
    assert_true(decodes_to(json("'\\ud800\\udc00\\udbff\\udfff'"), SPAN("\U00010000\U0010ffff")));
    assert_true(
        decodes_to(json("'\\udc00\\udc00\\ud800\\udbff'"), SPAN("\ufffd\ufffd\ufffd\ufffd")));
    assert_true(decodes_to(json("'\\ud800\\ue000\\ud7ff'"), SPAN("\ufffd\ue000\ud7ff")));
    assert_true(decodes_to(json("'\\ud800udc00\\ud800\\ndc00'"), SPAN("\ufffdudc00\ufffd\ndc00")));
    assert_true(decodes_to(json("'\\ud800dc00'"), SPAN("\ufffddc00")));
    assert_span(apply(text_put_ascii, SPAN("\x1f ~\uffff\U00010000\U0010ffff")),
                SPAN("\\u001f ~\\uffff\\ud800\\udc00\\udbff\\udfff"));
}

TEST(escapes_take_their_shortest_form)
{
    assert_span(apply(text_put_escaped, SPAN("a\"\\\b\f\n\r\t\x1f /é")),
                SPAN("a\\\"\\\\\\b\\f\\n\\r\\t\\u001f /é"));
}

TEST(a_word_may_have_32_bytes)
{
    assert_true(text_is(json("'%s'", repeat('w', 32)), repeat('w', 32)));
    assert_true(text_is(json("''"), ""));
    assert_false(text_is((struct span){NULL, 0}, ""));
}

TEST(control_characters_are_known)
{
    static const int32_t ranges[][2] = {
        {-1, 0x1f}, {0x7f, 0x9f}, {0x2028, 0x202e}, {0x2066, 0x2069}};
    for (int32_t point = -1; point < 0x3000; point++) {
        bool is_control = false;
        for (size_t i = 0; i < COUNT_OF(ranges); i++)
            is_control |= point >= ranges[i][0] && point <= ranges[i][1];
        assert_true(text_is_control(point) == is_control);
    }
}

TEST(a_plain_path_leads_nowhere_but_down)
{
    static const char *const good[] = {"a", "a/b", "...", ".../a", ".a", "a./..b/c..", "\\u0001"};
    static const char *const bad[] = {"",    ".",    "..",    "/a",     "a/",       "a//b",
                                      "./a", "a/..", "a/./b", "a/../b", "a\\u0000", "\\u002e.\\/a"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(text_is_plain_path(json("'%s'", good[i])));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(text_is_plain_path(json("'%s'", bad[i])));
}

TEST(base64_has_64_digits_and_no_zero_byte)
{
    struct span digits = SPAN("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    struct buffer bytes = {0}, text = {0};
    assert_true(base64_put_decoded(&bytes, digits));
    assert_memory_equal(bytes.bytes, "\x00\x10\x83\x10\x51\x87", 6);
    base64_put_encoded(&text, buffer_span(&bytes));
    assert_span(buffer_span(&text), digits);
    assert_false(base64_put_decoded(&bytes, SPAN("AAA\0")));
    buffer_free(&bytes);
    buffer_free(&text);
}

TEST(a_count_has_at_most_32_characters)
{
    uint64_t count;
    struct fault fault;
    assert_true(fields_read_count(json("7.%s", repeat('0', 30)), "n", 7, &count, &fault));
    assert_false(fields_read_count(json("7.%s", repeat('0', 31)), "n", 0, &count, &fault));
    assert_true(fields_read_count(SPAN("1e15"), "n", 0, &count, &fault));
    assert_int_equal(count, 999999999999999);
    allocations_fail(0, 1);
    assert_false(fields_read_count(SPAN("1"), "n", 0, &count, &fault));
    assert_int_equal(fault.code, -32603);
}

TEST(a_buffer_grows_by_half_and_only_when_it_is_full)
{
    struct buffer buffer = {0};
    assert_true(buffer_reserve(&buffer, 0));
    assert_null(buffer.bytes);
    buffer_put(&buffer, SPAN("a"));
    assert_int_equal(buffer.capacity, 512);
    buffer_put(&buffer, span_of_string(repeat('b', 511)));
    assert_int_equal(buffer.capacity, 512);
    buffer_put(&buffer, SPAN("c"));
    assert_int_equal(buffer.capacity, 768 + 512);
    assert_true(buffer_reserve(&buffer, 5000));
    assert_int_equal(buffer.capacity, 5513);
    buffer_free(&buffer);
    assert_int_equal(buffer.capacity, 0);
}

TEST(a_size_that_could_overflow_never_reaches_the_allocator)
{
    struct buffer buffer = {0};
    buffer_put(&buffer, SPAN("a"));
    for (size_t excess = 0; excess < 2; excess++) {
        allocations_fail(0, 1);
        assert_false(buffer_reserve(&buffer, SIZE_MAX / 4 - 1 + excess));
        assert_int_equal(allocations_restore(), !excess);
    }
    assert_false(buffer.failed);
    buffer_free(&buffer);
}

TEST(formatted_text_is_never_cut_short)
{
    struct buffer buffer = {0};
    buffer_format(&buffer, "%s", repeat('x', 1024));
    assert_false(buffer.failed);
    buffer_format(&buffer, "%s", repeat('x', 1025));
    buffer_format(&buffer, "y");
    assert_true(buffer.failed);
    assert_int_equal(buffer.size, 1024);
    buffer_free(&buffer);
}

TEST(a_fault_may_quote_itself_and_is_cut_to_fit)
{
    struct fault fault = {RPC_OK, "inner"};
    assert_false(fault_usage(&fault, "outer: %s%s", fault.message, repeat('x', 2000)));
    assert_span(span_of_string(fault.message), json("outer: inner%s", repeat('x', 1011)));
}

TEST(what_is_too_short_to_have_quotes_has_no_text)
{
    struct span piece;
    struct text_reader reader = text_reader_begin(SPAN("7"));
    assert_false(text_reader_next(&reader, &piece));
}

TEST(the_last_overlong_form_of_each_size_is_refused_and_zero_is_not)
{
    const struct span forms[] = {SPAN("\xc1\xbf"), SPAN("\xe0\x9f\xbf"), SPAN("\xf0\x8f\xbf\xbf")};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct cursor cursor = cursor_over(forms[i]);
        assert_int_equal(utf8_next(&cursor), UTF8_INVALID);
    }
    struct cursor zero = cursor_over(SPAN("\0"));
    assert_int_not_equal(utf8_next(&zero), UTF8_INVALID);
}
