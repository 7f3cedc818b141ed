/* The strict scanner, and the tables of members that are built on it. */
#include "support.h"

#include "wire/fields.h"
#include "wire/json.h"

#include <glob.h>
#include <stdio.h>

/* A walk must agree with the scan about every object and array. */
static bool is_json(struct span text)
{
    struct chunks exact = {.input = text};
    struct cursor cursor = cursor_over(text), end;
    chunks_next(&exact, &cursor);
    struct json_walk walk = json_walk_begin((struct span){cursor.bytes, cursor.size});
    for (struct span key, value; json_walk_next(&walk, &key, &value);)
        continue;
    bool is_valid = json_scan_document(&cursor);
    chunks_next(&exact, &end);
    assert_int_equal(walk.valid, is_valid && walk.closer != 0);
    return is_valid;
}

TEST(the_grammar_is_accepted)
{
    static const char *const texts[] = {
        "0",
        "-0",
        "1.0",
        "-1.5E+10",
        "1e-999",
        "123456789012345678901234567890",
        "null",
        "''",
        " \t\r\n[ true , false ] \n",
        "{'a':{'a':[]},'a':{}}",
        "'\\u0000\\ud800\\uDC00\\udc00'",
        "'\\'\\\\\\/\\b\\f\\n\\r\\t'",
        "'\x7f\xc2\x80\xe2\x82\xac\xf4\x8f\xbf\xbf'",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!is_json(json("%s", texts[i])))
            fail_msg("refused: %s", texts[i]);
}

TEST(everything_else_is_refused)
{
    static const char *const texts[] = {
        "",
        " ",
        "01",
        "-",
        "+1",
        "1.",
        ".1",
        "1e",
        "NaN",
        "Infinity",
        "tru",
        "True",
        "1 1",
        "[1,]",
        "[,1]",
        "[1 1]",
        "[1}",
        "{'a':1]",
        "{'a':1,}",
        "{'a'}",
        "{a:1}",
        "{1:1}",
        "{:1}",
        "{1}",
        "[{:1}]",
        "[{1}]",
        "{'a'1}",
        "{}{}",
        "[]]",
        "\f1",
        "/**/1",
        "\xef\xbb\xbf{}",
        "'\n'",
        "'\\x41'",
        "'\\u12g4'",
        "'\x80'",
        "'\xc0\xaf'",
        "'\xe0\x82\x80'",
        "'\xf0\x80\xa0\x80'",
        "'\xed\xa0\x80'",
        "'\xf4\x90\x80\x80'",
        "'\xe2\x82'",
        "'\xff'",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (is_json(json("%s", texts[i])))
            fail_msg("accepted: %s", texts[i]);
    assert_false(is_json(SPAN("1\0")));
    assert_false(is_json(SPAN("\"\0\"")));
}

TEST(a_document_cut_anywhere_is_refused)
{
    struct span text = json("{'a':[-1.5e+3,true,false,null,'\\u00e9\\n\xe2\x82\xac'],'b':{}}");
    for (size_t size = 0; size <= text.size; size++)
        assert_int_equal(is_json((struct span){text.bytes, size}), size == text.size);
}

TEST(nesting_is_bounded)
{
    for (size_t depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        struct span open = json("%s", repeat('[', depth));
        struct span text = json("%s%s", string_of(open), repeat(']', depth));
        assert_int_equal(is_json(text), depth == 256);
    }
}

TEST(a_walk_yields_the_original_bytes)
{
    struct transcript seen = {0};
    struct json_walk walk = json_walk_begin(json("{ 'a' : 1.0 , '\\u0062':[ 1 , {} ] }"));
    for (struct span key, value; json_walk_next(&walk, &key, &value);)
        transcribe(&seen, "<%s><%s>", string_of(key), string_of(value));
    assert_span(span_of_string(seen.text), json("<'a'><1.0><'\\u0062'><[ 1 , {} ]>"));
}

static const char *judge(const char *document)
{
    static const struct field fields[] = {{"a", FIELD_STRING}, {"b", FIELD_OPTIONAL | FIELD_ARRAY}};
    static struct fault fault;
    struct span values[COUNT_OF(fields)];
    struct fields_verdict verdict = fields_pick(json("%s", document), fields, 2, values);
    if (verdict.fault == FIELDS_OK)
        return string_of(json("%s|%s", string_of(values[0]), string_of(values[1])));
    fields_explain(verdict, "it", &fault);
    return fault.message;
}

TEST(members_are_picked_by_their_exact_text)
{
    assert_string_equal(judge("{'b':[1],'\\u0061':'x'}"), "\"x\"|[1]");
    assert_string_equal(judge("{'a':'x','b':null}"), "\"x\"|");
    assert_string_equal(judge("{'A':'x'}"), "it: a is missing");
    assert_string_equal(judge(string_of(json("{'\\u0061%s':'x'}", repeat('a', 40)))),
                        "it: a is missing");
    assert_string_equal(judge("{'a\\u0000':'x'}"), "it: a is missing");
}

TEST(the_gravest_fault_is_explained_in_ascii)
{
    assert_string_equal(judge("{'a':'','\xc3\xa9':1}"), "it: \"??\" is not a known member");
    assert_string_equal(judge("{'c':1,'a':null}"), "it: a has the wrong type");
    assert_string_equal(judge("{'b':1,'a':'','\\u0061':''}"), "it: a appears twice");
    assert_string_equal(judge("{'a':'','b':[],'a':''}"), "it: a appears twice");
    assert_string_equal(judge("[]"), "it: must be one JSON object");
    assert_string_equal(judge("{'a':1,}"),
                        "it: not JSON in UTF-8, or nested deeper than 256, at byte 7");
}

static bool file_is_json(const char *path)
{
    static uint8_t bytes[1 << 20];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    assert_true(feof(file));
    assert_int_equal(fclose(file), 0);
    return is_json((struct span){bytes, size});
}

/* Nicolas Seriot's JSONTestSuite: y_ files are JSON, n_ files are not, i_ files may be either. */
TEST(json_test_suite_is_judged_rightly)
{
    glob_t found;
    if (glob(JSON_TEST_SUITE "/[yni]_*.json", 0, NULL, &found) != 0) {
        print_message("skipped: %s is absent\n", JSON_TEST_SUITE);
        skip();
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        if (file_is_json(found.gl_pathv[i]) ? *name == 'n' : *name == 'y')
            fail_msg("misjudged: %s", name);
    }
    print_message("%zu files judged\n", found.gl_pathc);
    globfree(&found);
}

/* Each byte in turn takes the place of the question mark. */
static void expect_accepted(const char *pattern, const char *accepted)
{
    uint8_t text[16];
    size_t size = strlen(pattern);
    memcpy(text, json("%s", pattern).bytes, size);
    for (int byte = 0; byte < 256; byte++) {
        text[strchr(pattern, '?') - pattern] = (uint8_t)byte;
        if (is_json((struct span){text, size}) != (byte != 0 && strchr(accepted, byte)))
            fail_msg("misjudged: %s with the byte %d", pattern, byte);
    }
}

TEST(every_byte_is_judged_in_every_place)
{
    char plain[128] = "";
    for (int byte = ' '; byte < 0x80; byte++)
        plain[strlen(plain)] = (char)(byte == '"' || byte == '\\' ? 0 : byte);
    expect_accepted("'?'", plain);
    expect_accepted("'\\?'", "\"\\/bfnrt");
    expect_accepted("'\\u?000'", "0123456789abcdefABCDEF");
    expect_accepted("'\\u000?'", "0123456789abcdefABCDEF");
    expect_accepted("?[]", " \t\r\n");
    expect_accepted("[[1?2]]", "0123456789.eE,");
    expect_accepted("1e?1", "0123456789+-");
    expect_accepted("[{'a'?1}]", ":");
    expect_accepted("[[1?]", "]");
    expect_accepted("[{?]", "}");
    expect_accepted("nul?", "l");
    expect_accepted("fals?", "e");
    expect_accepted("[tru?]", "e");
}

TEST(a_value_goes_no_deeper_than_its_caller_or_the_scanner_allows)
{
    assert_true(json_skip_value(&(struct cursor){json("[[1]]").bytes, 5, 0}, 2));
    assert_false(json_skip_value(&(struct cursor){json("[[1]]").bytes, 5, 0}, 1));
    struct span open = json("%s", repeat('[', 257));
    struct cursor deep = cursor_over(json("%s%s", string_of(open), repeat(']', 257)));
    assert_false(json_skip_value(&deep, SIZE_MAX));
}

TEST(a_walk_over_something_else_yields_nothing)
{
    struct span key, value;
    struct json_walk walk = json_walk_begin(SPAN("1"));
    assert_false(json_walk_next(&walk, &key, &value));
    walk = json_walk_begin(SPAN("[1],2]"));
    for (int i = 0; i < 3; i++)
        assert_int_equal(json_walk_next(&walk, &key, &value), i == 0);
}

TEST(of_equal_faults_the_first_is_named_and_a_long_name_is_cut)
{
    assert_string_equal(judge("{'a':'',' ~\x7f':1,'d':1}"), "it: \" ~?\" is not a known member");
    assert_span(span_of_string(judge(string_of(json("{'a':'','%s':1}", repeat('n', 100))))),
                json("it: '%s is not a known member", repeat('n', 46)));
    assert_string_equal(judge("{'a':'','b':1}"), "it: b has the wrong type");
    assert_string_equal(judge(" [1,"),
                        "it: not JSON in UTF-8, or nested deeper than 256, at byte 4");
}

TEST(a_member_matches_its_types_and_no_other)
{
    static const char *const values[] = {"null", "true", "1", "''", "[]", "{}", "false"};
    static const unsigned types[] = {FIELD_NULL,  FIELD_BOOLEAN, FIELD_NUMBER, FIELD_STRING,
                                     FIELD_ARRAY, FIELD_OBJECT,  FIELD_BOOLEAN};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct span value, object = json("{'b':0,'a':%s}", values[i]);
        assert_span(fields_get(object, "a"), json("%s", values[i]));
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            struct fields_verdict verdict =
                fields_pick(object, &(struct field){"a", types[j]}, 1, &value);
            assert_int_equal(verdict.fault,
                             types[i] == types[j] ? FIELDS_UNKNOWN : FIELDS_WRONG_TYPE);
        }
    }
    assert_int_equal(fields_get(json("{'a':1,'a':1}"), "a").size, 0);
    assert_int_equal(fields_get(json("{'a':1,"), "a").size, 0);
    assert_span(fields_get(json("{'%s':1}", repeat('n', 32)), repeat('n', 32)), SPAN("1"));
}
