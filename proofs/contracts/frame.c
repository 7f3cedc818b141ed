/* The frame parser, for every valid state and every chunk of input. */
#include "span.h"

#include "wire/frame.h"

/*@
  predicate is_sound(struct frame_parser parser) =
    parser.state <= FRAME_FAILED && parser.header_size <= FRAME_MAX_HEADER_BYTES &&
    parser.name_size <= parser.header_size && parser.length <= FRAME_MAX_LENGTH &&
    (parser.state == FRAME_IN_BODY ==> parser.length <= parser.limit) &&
    (parser.state == FRAME_FAILED ==> parser.fault != \null);

  lemma a_zeroed_parser_is_sound: \forall struct frame_parser parser;
    parser.state == parser.header_size == parser.name_size == parser.length == 0 ==>
    is_sound(parser);

  // What reading any number of header bytes can make of a parser.
  predicate has_read(struct frame_parser before, struct frame_parser after) =
    is_sound(after) && after.limit == before.limit &&
    (after.state == FRAME_SKIPPING ==> after.length > after.limit) &&
    (before.state >= FRAME_IN_BODY ==>
      after.state == before.state && after.length == before.length);
*/

#define IS_PARSER(parser) (\valid(parser) && is_sound(*(parser)))
#define IS_IN_HEADER(parser) (IS_PARSER(parser) && (parser)->state < FRAME_IN_BODY)

/*@ requires \valid_read(parser);
    assigns \nothing;
    ensures \result <==> is_sound(*parser); */
static inline bool frame_is_valid(const struct frame_parser *parser);

/*@ requires IS_PARSER(parser) && IS_CURSOR(input) && \valid(piece);
    requires \separated(parser, input, piece);
    assigns *parser, input->at, *piece;
    ensures is_sound(*parser) && parser->limit == \old(parser->limit);
    ensures MOVED(input, Pre, 0);

    ensures piece_is_in_the_input: \result == FRAME_PIECE || \result == FRAME_LAST_PIECE ==>
      ends_at(*piece, *input) && MOVED(input, Pre, piece->size) && is_readable(*piece);
    ensures body_is_within_the_limit: \result == FRAME_PIECE || \result == FRAME_LAST_PIECE ==>
      piece->size + parser->length <= parser->limit;
    ensures pieces_add_up: \old(parser->state) == FRAME_IN_BODY ==>
      piece->size + parser->length == \old(parser->length);
    ensures \result == FRAME_PIECE ==> parser->state == FRAME_IN_BODY && piece->size > 0;
    ensures \result == FRAME_LAST_PIECE ==> parser->state == FRAME_IN_NAME && parser->length == 0;
    ensures \result == FRAME_OVERSIZED ==>
      parser->state == FRAME_SKIPPING && parser->length > parser->limit;
    ensures no_input_is_left_behind: \result == FRAME_MORE ==> LEFT(input) == 0;
    ensures \result == FRAME_BROKEN <==> parser->state == FRAME_FAILED;
    ensures failure_is_final: \old(parser->state) == FRAME_FAILED ==> \result == FRAME_BROKEN; */
enum frame_event frame_parse(struct frame_parser *parser, struct cursor *input, struct span *piece);
#define LOOP_frame_parse_1 \
    loop invariant has_read(\at(*parser, LoopEntry), *parser) && MOVED(input, LoopEntry, 0); \
    loop assigns *parser, input->at; loop variant LEFT(input);

/* The rest only serves the proof of the above. */

/*@ requires \valid(parser);
    assigns parser->state, parser->fault;
    ensures parser->state == FRAME_FAILED && parser->fault == fault; */
static void fail(struct frame_parser *parser, const char *fault);

/*@ requires IS_IN_HEADER(parser);
    assigns parser->state, parser->fault;
    ensures has_read(\old(*parser), *parser); */
static void end_name(struct frame_parser *parser);

/*@ requires IS_IN_HEADER(parser) && parser->name_size < parser->header_size;
    assigns parser->state, parser->fault, parser->name_differs, parser->name_size;
    ensures has_read(\old(*parser), *parser); */
static void read_name_byte(struct frame_parser *parser, int byte);

/*@ requires IS_IN_HEADER(parser);
    assigns parser->state, parser->fault, parser->length, parser->has_length;
    ensures has_read(\old(*parser), *parser); */
static void read_length_byte(struct frame_parser *parser, int byte);

/*@ requires IS_IN_HEADER(parser);
    assigns parser->state, parser->fault, parser->name_differs, parser->name_size;
    ensures has_read(\old(*parser), *parser); */
static void end_line(struct frame_parser *parser);

/*@ requires IS_IN_HEADER(parser);
    assigns *parser;
    ensures has_read(\old(*parser), *parser); */
static void read_header_byte(struct frame_parser *parser, int byte);

/*@ requires IS_PARSER(parser) && IS_CURSOR(input) && \valid(piece);
    requires \separated(parser, input, piece);
    assigns *parser, input->at, *piece;
    ensures is_sound(*parser) && parser->limit == \old(parser->limit);
    ensures input->at == \old(input->at) + piece->size <= input->size && ends_at(*piece, *input);
    ensures piece->size + parser->length == \old(parser->length);
    ensures \result ? parser->state == FRAME_IN_NAME && parser->length == 0
                    : parser->state == \old(parser->state) && LEFT(input) == 0; */
static bool take_body(struct frame_parser *parser, struct cursor *input, struct span *piece);

#include "wire/frame.c"
