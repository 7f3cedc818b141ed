/*
 * The frame parser accepts exactly the headers of this grammar, and reads the right length from
 * them. It is fed a byte at a time.
 *
 *     header = [stray] *other length *other end
 *     stray  = end / LF LF
 *     length = "content-length:" *blank 1*digit *blank end  ; in any case, and below 10^18
 *     other  = name ":" *(any byte but CR and LF) end       ; a token, but not that one
 *     end    = [CR] LF
 */
#include "grammar.h"

#include "wire/frame.c" /* NOLINT(bugprone-suspicious-include) */

static places returns, feeds, colons, tokens, others, length_names;

static places end(places at)
{
    return one_of(at | one_of(at, returns), feeds);
}

static places spell_length_name(places at)
{
    static const char lower[] = "content-length", upper[] = "CONTENT-LENGTH";
    for (size_t i = 0; lower[i]; i++)
        at = one_of(at, among((char[]){lower[i], upper[i], 0}));
    return at;
}

/* No name spans two lines, so each place after a name belongs to one place before it. */
static places other_lines(places at)
{
    for (size_t i = 0; i < LENGTH / 3; i++) {
        places names = one_or_more_of(at, tokens) & ~((at << 14) & length_names);
        at |= end(any_number_of(one_of(names, colons), others));
    }
    return at;
}

static places header(places *figures)
{
    returns = among("\r");
    feeds = among("\n");
    colons = among(":");
    others = bytes_in(0, 0xff) & ~returns & ~feeds;
    places digits = bytes_in('0', '9'), blanks = among(" \t");
    tokens = digits | bytes_in('a', 'z') | bytes_in('A', 'Z') | among("!#$%&'*+-.^_`|~");
    length_names = spell_length_name(~(places)0);

    places at = other_lines(PLACE(0) | end(PLACE(0)) | word(PLACE(0), "\n\n"));
    at = any_number_of(one_of((at << 14) & length_names, colons), blanks);
    *figures = any_number_of(at, digits) & digits;
    places zeros = any_number_of(at, among("0")), short_ones = zeros;
    for (size_t i = 0; i < 18; i++)
        short_ones |= one_of(short_ones, digits);
    at = one_or_more_of(at, digits) & short_ones;
    return end(other_lines(end(any_number_of(at, blanks))));
}

/* Every body but an empty one is above the limit, so the parser stops where the header ends. */
void prove_headers(void)
{
    choose_text();
    places figures, ends = header(&figures), found = 0;
    struct frame_parser parser = {.limit = 0};
    enum frame_event event = FRAME_MORE;
    bool is_length_right = true;
    for (size_t i = 0; i < LENGTH && i < text_size && event == FRAME_MORE; i++) {
        uint64_t before = parser.length, figure = (uint64_t)(text[i] - '0');
        struct span piece;
        event = frame_parse(&parser, &(struct cursor){text + i, 1, 0}, &piece);
        is_length_right &= parser.length == (figures & PLACE(i) ? before * 10 + figure : before);
        found = event == FRAME_OVERSIZED || event == FRAME_LAST_PIECE ? PLACE(i + 1) : 0;
    }
    assert(found == ends);
    assert(!found || is_length_right);
}
