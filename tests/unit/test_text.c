/* UTF-8, JSON strings, base64, and the numbers that cJSON handles. */
#include "support.h"

#include "wire/base64.h"
#include "wire/fields.h"
#include "wire/text.h"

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
