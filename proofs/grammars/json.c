/*
 * The JSON scanner accepts exactly the grammar of RFC 8259, in the UTF-8 of RFC 3629.
 *
 * prove_loops shows that three of its functions do as their models do. ci/prove then puts the
 * models in their place, since loops within loops are too much for prove_documents.
 */
#include "grammar.h"

#include "wire/json.c" /* NOLINT(bugprone-suspicious-include): we call its static functions */
#include "wire/utf8.c" /* NOLINT(bugprone-suspicious-include) */

static places blanks, digits, commas, colons;

/* By the place where each begins: where a character of a string, a string and a value end. */
static places characters[LENGTH], strings[LENGTH], values[LENGTH];

static places look_up(const places ends[LENGTH], places at)
{
    places found = 0;
    for (size_t i = 0; i < LENGTH; i++)
        found |= at & PLACE(i) ? ends[i] : 0;
    return found;
}

static places space(places at)
{
    return any_number_of(at, blanks);
}

static places range(places at, uint8_t least, uint8_t most)
{
    return one_of(at, bytes_in(least, most));
}

static places number(places at)
{
    at |= word(at, "-");
    at = word(at, "0") | any_number_of(range(at, '1', '9'), digits);
    at |= one_or_more_of(word(at, "."), digits);
    places exponent = one_of(at, among("eE"));
    return at | one_or_more_of(exponent | one_of(exponent, among("+-")), digits);
}

static places tail(places at)
{
    return range(at, 0x80, 0xbf);
}

static places beyond_ascii(places at)
{
    places of_three = range(range(at, 0xe0, 0xe0), 0xa0, 0xbf) | tail(range(at, 0xe1, 0xec)) |
                      range(range(at, 0xed, 0xed), 0x80, 0x9f) | tail(range(at, 0xee, 0xef));
    places of_four = range(range(at, 0xf0, 0xf0), 0x90, 0xbf) | tail(range(at, 0xf1, 0xf3)) |
                     range(range(at, 0xf4, 0xf4), 0x80, 0x8f);
    return tail(range(at, 0xc2, 0xdf) | of_three | tail(of_four));
}

static places escape(places at)
{
    places hex = digits | bytes_in('a', 'f') | bytes_in('A', 'F');
    at = word(at, "\\");
    return one_of(at, among("\"\\/bfnrt")) |
           one_of(one_of(one_of(one_of(word(at, "u"), hex), hex), hex), hex);
}

static places character(places at)
{
    return one_of(at, bytes_in(0x20, 0x7f) & ~among("\"\\")) | beyond_ascii(at) | escape(at);
}

static places string(places at)
{
    at = word(at, "\"");
    for (size_t i = 0; i < LENGTH; i++)
        at |= at & PLACE(i) ? characters[i] : 0;
    return word(at, "\"");
}

static places element(places at)
{
    return space(look_up(values, space(at)));
}

static places member(places at)
{
    return element(one_of(space(look_up(strings, space(at))), colons));
}

/* What stands between two brackets. */
static places list(places at, bool has_names)
{
    places items = 0;
    for (size_t i = 0; i < LENGTH / 2; i++) {
        places starts = at | one_of(items, commas);
        items = has_names ? member(starts) : element(starts);
    }
    return space(at) | items;
}

static places value(places at)
{
    return word(at, "false") | word(at, "null") | word(at, "true") | number(at) |
           look_up(strings, at) | word(list(word(at, "["), false), "]") |
           word(list(word(at, "{"), true), "}");
}

/* From right to left, since a value within a value begins later. */
static void fill(places ends[LENGTH], places (*rule)(places))
{
    for (size_t i = LENGTH; i-- > 0;)
        ends[i] = rule(PLACE(i));
}

static struct cursor begin(void)
{
    choose_text();
    blanks = among(" \t\n\r");
    digits = bytes_in('0', '9');
    commas = among(",");
    colons = among(":");
    fill(characters, character);
    fill(strings, string);
    return (struct cursor){text, text_size, 0};
}

/* Moves to the last of these places, if there is any, and says whether that is a step forward. */
static bool move(struct cursor *cursor, places ends)
{
    assert(cursor->bytes == text && cursor->size == text_size && cursor->at <= text_size);
    size_t start = cursor->at;
    cursor->at = ends ? (size_t)(31 - __builtin_clz(ends)) : start;
    return cursor->at > start;
}

void model_space(struct cursor *cursor)
{
    move(cursor, space(PLACE(cursor->at)));
}

bool model_digits(struct cursor *cursor)
{
    return move(cursor, any_number_of(PLACE(cursor->at), digits));
}

/* After a failure the cursor may be anywhere. */
bool model_string(struct cursor *cursor)
{
    if (move(cursor, cursor->at < LENGTH ? strings[cursor->at] : 0))
        return true;
    cursor->at = choose_up_to(text_size);
    return false;
}

void prove_loops(void)
{
    struct cursor start = begin();
    start.at = choose_up_to(text_size);

    struct cursor real = start, model = start;
    skip_space(&real);
    model_space(&model);
    assert(real.at == model.at);

    real = model = start;
    bool is_found = skip_digits(&real), is_expected = model_digits(&model);
    assert(is_found == is_expected && real.at == model.at);

    real = model = start;
    is_found = skip_string(&real);
    is_expected = model_string(&model);
    assert(is_found == is_expected && (is_found ? real.at == model.at : real.at <= text_size));
}

void prove_documents(void)
{
    struct cursor cursor = begin();
    fill(values, value);
    bool is_accepted = json_scan_document(&cursor);
    assert(is_accepted == ((element(PLACE(0)) & PLACE(text_size)) != 0));
}
