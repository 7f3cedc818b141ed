#include "model/value.h"

#include <ctype.h>
#include <stdlib.h>

/* RFC 3629, section 4: the ranges of a character's first two bytes. */
static const struct {
    uint8_t first_low, first_high, second_low, second_high, size;
} forms[] = {
    {0xc2, 0xdf, 0x80, 0xbf, 2}, {0xe0, 0xe0, 0xa0, 0xbf, 3}, {0xe1, 0xec, 0x80, 0xbf, 3},
    {0xed, 0xed, 0x80, 0x9f, 3}, {0xee, 0xef, 0x80, 0xbf, 3}, {0xf0, 0xf0, 0x90, 0xbf, 4},
    {0xf1, 0xf3, 0x80, 0xbf, 4}, {0xf4, 0xf4, 0x80, 0x8f, 4},
};

size_t character_size(struct span text)
{
    if (text.size == 0 || text.bytes[0] < 0x80)
        return text.size > 0;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if (text.bytes[0] < forms[i].first_low || text.bytes[0] > forms[i].first_high)
            continue;
        bool fits = text.size >= forms[i].size && text.bytes[1] >= forms[i].second_low &&
                    text.bytes[1] <= forms[i].second_high;
        for (size_t later = 2; fits && later < forms[i].size; later++)
            fits = text.bytes[later] >> 6 == 2;
        return fits ? forms[i].size : 0;
    }
    return 0;
}

bool is_utf8(struct span text)
{
    for (size_t size; (size = character_size(text)) > 0;)
        text = (struct span){text.bytes + size, text.size - size};
    return text.size == 0;
}

bool is_safe_to_show(struct span text, const char *allowed)
{
    /* NOLINTBEGIN(misc-misleading-bidirectional) */
    static const char *const ranges[][2] = {{"\x01", "\x1f"},
                                            {"\x7f", "\xc2\x9f"},
                                            {"\xe2\x80\xa8", "\xe2\x80\xae"},
                                            {"\xe2\x81\xa6", "\xe2\x81\xa9"}};
    /* NOLINTEND(misc-misleading-bidirectional) */
    for (size_t size; (size = character_size(text)) > 0 && text.bytes[0] != 0;
         text = span_from(text, size)) {
        char character[5] = "";
        memcpy(character, text.bytes, size);
        for (size_t i = 0; i < COUNT_OF(ranges) && !strchr(allowed, character[0]); i++)
            if (strcmp(character, ranges[i][0]) >= 0 && strcmp(character, ranges[i][1]) <= 0)
                return false;
    }
    return text.size == 0;
}

struct parser {
    struct span rest;
    struct tape texts;
};

static struct span advance(struct parser *parser, size_t size)
{
    struct span passed = {parser->rest.bytes, size};
    parser->rest = (struct span){passed.bytes + size, parser->rest.size - size};
    return passed;
}

/* Steps over one byte of the set and returns it, or 0. */
static int eat(struct parser *parser, const char *set)
{
    for (; parser->rest.size > 0 && *set; set++)
        if (parser->rest.bytes[0] == (uint8_t)*set)
            return advance(parser, 1).bytes[0];
    return 0;
}

static size_t eat_all(struct parser *parser, const char *set)
{
    size_t count = 0;
    while (eat(parser, set))
        count++;
    return count;
}

static bool eat_word(struct parser *parser, struct span word)
{
    return span_begins(parser->rest, word) && advance(parser, word.size).size > 0;
}

static bool parse_number(struct parser *parser)
{
    static const char digits[] = "0123456789";
    eat(parser, "-");
    int first = eat(parser, digits);
    if (first == 0)
        return false;
    if (first != '0')
        eat_all(parser, digits);
    if (eat(parser, ".") && eat_all(parser, digits) == 0)
        return false;
    if (!eat(parser, "eE"))
        return true;
    eat(parser, "+-");
    return eat_all(parser, digits) > 0;
}

/* The value of the \uXXXX that comes next, or -1. */
static long peek_unit(const struct parser *parser)
{
    char digits[5] = "";
    if (parser->rest.size < 6 || !span_begins(parser->rest, SPAN("\\u")))
        return -1;
    memcpy(digits, parser->rest.bytes + 2, 4);
    for (size_t i = 0; i < 4; i++)
        if (!isxdigit((uint8_t)digits[i]))
            return -1;
    return strtol(digits, NULL, 16);
}

static void put_point(struct tape *tape, long point)
{
    int later = (point > 0x7f) + (point > 0x7ff) + (point > 0xffff);
    uint8_t bytes[4] = {(uint8_t)((later > 0 ? 0xff80 >> later : 0) | point >> (6 * later))};
    for (int i = 1; i <= later; i++)
        bytes[i] = (uint8_t)(0x80 | ((point >> (6 * (later - i))) & 0x3f));
    tape_put(tape, (struct span){bytes, (size_t)later + 1});
}

static bool parse_escape(struct parser *parser)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    long point = peek_unit(parser);
    if (point < 0) {
        advance(parser, 1);
        int letter = eat(parser, letters);
        put_point(&parser->texts, meanings[strchr(letters, letter) - letters]);
        return letter != 0;
    }
    advance(parser, 6);
    long low = peek_unit(parser);
    if (point >> 10 == 0x36 && low >> 10 == 0x37) {
        advance(parser, 6);
        point = 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    }
    put_point(&parser->texts, point >> 11 == 0x1b ? 0xfffd : point);
    return true;
}

/* The size of what stands for itself, up to a quote, a backslash or a fault. */
static size_t literal_size(struct span rest)
{
    size_t at = 0;
    for (size_t size = 1; size > 0 && at < rest.size; at += size) {
        uint8_t byte = rest.bytes[at];
        size = byte < 0x80 ? byte >= 0x20 && byte != '"' && byte != '\\'
                           : character_size(span_from(rest, at));
    }
    return at;
}

static bool parse_string(struct parser *parser, struct value *value)
{
    size_t start = parser->texts.size;
    for (;;) {
        tape_put(&parser->texts, advance(parser, literal_size(parser->rest)));
        if (!span_begins(parser->rest, SPAN("\\")))
            break;
        if (!parse_escape(parser))
            return false;
    }
    value->text = span_from(tape_span(&parser->texts), start);
    return eat(parser, "\"");
}

static struct value *parse_value(struct parser *parser, int depth);

/* NOLINTBEGIN(misc-no-recursion): at most 256 deep */
static struct value *parse_member(struct parser *parser, int depth)
{
    const struct value *name = parse_value(parser, depth);
    if (!value_has_type(name, VALUE_STRING) || !eat(parser, ":"))
        return NULL;
    struct value *member = parse_value(parser, depth);
    if (member) {
        member->raw_name = name->raw;
        member->name = name->text;
    }
    return member;
}

static bool parse_container(struct parser *parser, struct value *value, int depth)
{
    bool is_object = value->type == VALUE_OBJECT;
    if (depth > 256)
        return false;
    eat_all(parser, " \t\r\n");
    if (eat(parser, is_object ? "}" : "]"))
        return true;
    const struct value **link = &value->first;
    do {
        struct value *child = is_object ? parse_member(parser, depth) : parse_value(parser, depth);
        if (!child)
            return false;
        *link = child;
        link = &child->next;
        value->count++;
    } while (eat(parser, ","));
    return eat(parser, is_object ? "}" : "]");
}

static bool parse_bare_value(struct parser *parser, struct value *value, int depth)
{
    int opener = eat(parser, "\"[{");
    if (opener == '"') {
        value->type = VALUE_STRING;
        return parse_string(parser, value);
    }
    if (opener != 0) {
        value->type = opener == '[' ? VALUE_ARRAY : VALUE_OBJECT;
        return parse_container(parser, value, depth + 1);
    }
    if (eat_word(parser, SPAN("null")))
        return true;
    bool is_boolean = eat_word(parser, SPAN("true")) || eat_word(parser, SPAN("false"));
    value->type = is_boolean ? VALUE_BOOLEAN : VALUE_NUMBER;
    return is_boolean || parse_number(parser);
}

static struct value *parse_value(struct parser *parser, int depth)
{
    struct value *value = scratch_take(sizeof *value);
    eat_all(parser, " \t\r\n");
    *value = (struct value){.type = VALUE_NULL, .raw = parser->rest};
    if (!parse_bare_value(parser, value, depth))
        return NULL;
    value->raw.size -= parser->rest.size;
    eat_all(parser, " \t\r\n");
    return value;
}
/* NOLINTEND(misc-no-recursion) */

const struct value *value_parse(struct span document)
{
    struct parser parser = {document, tape_new(document.size)};
    const struct value *value = parse_value(&parser, 0);
    return parser.rest.size == 0 ? value : NULL;
}

const struct value *value_parse_leading_members(struct span document)
{
    struct parser parser = {document, tape_new(document.size)};
    struct value *object = scratch_take(sizeof *object);
    *object = (struct value){.type = VALUE_OBJECT};
    eat_all(&parser, " \t\r\n");
    if (eat(&parser, "{"))
        parse_container(&parser, object, 1);
    return object;
}

const struct value *value_member(const struct value *object, const char *name)
{
    const struct value *member = value_has_type(object, VALUE_OBJECT) ? object->first : NULL;
    while (member && !span_equals(member->name, span_of_string(name)))
        member = member->next;
    return member;
}

const struct value *value_member_unless_null(const struct value *object, const char *name)
{
    const struct value *member = value_member(object, name);
    return value_has_type(member, VALUE_NULL) ? NULL : member;
}

const struct value *value_single_member(const struct value *object, const char *name)
{
    const struct value *member = value_member(object, name);
    for (const struct value *later = member ? member->next : NULL; later; later = later->next)
        if (span_equals(later->name, member->name))
            return NULL;
    return member;
}

bool value_has_type(const struct value *value, enum value_type type)
{
    return value && value->type == type;
}

bool value_is(const struct value *value, const char *text)
{
    return value_has_type(value, VALUE_STRING) && span_equals(value->text, span_of_string(text));
}

struct span value_raw(const struct value *value)
{
    return value ? value->raw : SPAN_EMPTY;
}

double value_number(const struct value *value)
{
    REQUIRE(value_has_type(value, VALUE_NUMBER));
    struct tape text = tape_new(value->raw.size + 1);
    tape_put(&text, value->raw);
    text.bytes[text.size] = 0;
    return strtod((const char *)text.bytes, NULL);
}

uint64_t value_count(const struct value *object, const char *name)
{
    double number = value_number(value_member(object, name));
    REQUIRE(number >= 0 && number < 1e18 && number == (double)(uint64_t)number);
    return (uint64_t)number;
}

struct span value_text(const struct value *value)
{
    REQUIRE(value_has_type(value, VALUE_STRING));
    return value->text;
}
