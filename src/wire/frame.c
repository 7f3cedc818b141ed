#include "wire/frame.h"

#include "wire/ascii.h"

static const char length_name[] = FRAME_LENGTH_NAME;
enum {
    LENGTH_NAME_SIZE = sizeof length_name - 1
};

static void fail(struct frame_parser *parser, const char *fault)
{
    parser->state = FRAME_FAILED;
    parser->fault = fault;
}

static void end_name(struct frame_parser *parser)
{
    if (parser->name_differs || parser->name_size != LENGTH_NAME_SIZE)
        parser->state = FRAME_IN_OTHER_VALUE;
    else if (parser->has_length)
        fail(parser, "Content-Length appears twice");
    else
        parser->state = FRAME_BEFORE_DIGITS;
}

static void read_name_byte(struct frame_parser *parser, int byte)
{
    if (byte == ':' && parser->name_size > 0) {
        end_name(parser);
    } else if (ascii_is_token(byte)) {
        if (parser->name_size >= LENGTH_NAME_SIZE ||
            ascii_to_lower(byte) != length_name[parser->name_size])
            parser->name_differs = true;
        parser->name_size++;
    } else {
        fail(parser, "expected a header such as Content-Length");
    }
}

static void read_length_byte(struct frame_parser *parser, int byte)
{
    if (byte == ' ' || byte == '\t') {
        if (parser->state == FRAME_IN_DIGITS)
            parser->state = FRAME_AFTER_DIGITS;
    } else if (!ascii_is_digit(byte) || parser->state == FRAME_AFTER_DIGITS) {
        fail(parser, "Content-Length is not a decimal number");
    } else if (parser->length > FRAME_MAX_LENGTH / 10) {
        fail(parser, "Content-Length has more than 18 digits");
    } else {
        parser->length = parser->length * 10 + (uint64_t)(byte - '0');
        parser->has_length = true;
        parser->state = FRAME_IN_DIGITS;
    }
}

static void end_line(struct frame_parser *parser)
{
    if (parser->state == FRAME_BEFORE_DIGITS)
        fail(parser, "Content-Length is empty");
    else if (parser->state != FRAME_IN_NAME)
        parser->state = FRAME_IN_NAME;
    else if (parser->name_size > 0)
        fail(parser, "expected a header such as Content-Length");
    else if (parser->has_length)
        parser->state = parser->length <= parser->limit ? FRAME_IN_BODY : FRAME_SKIPPING;
    else if (parser->header_size > 2) /* one stray line end, as `echo` leaves, is forgiven */
        fail(parser, "Content-Length is missing");
    parser->name_size = 0;
    parser->name_differs = false;
}

static void read_header_byte(struct frame_parser *parser, int byte)
{
    if (parser->header_size == FRAME_MAX_HEADER_BYTES) {
        fail(parser, "the headers are longer than 8 KiB");
        return;
    }
    parser->header_size++;
    bool after_return = parser->after_return;
    parser->after_return = byte == '\r';

    if (byte == '\n')
        end_line(parser);
    else if (after_return)
        fail(parser, "a carriage return has no line feed after it");
    else if (byte == '\r' || parser->state == FRAME_IN_OTHER_VALUE)
        return;
    else if (parser->state == FRAME_IN_NAME)
        read_name_byte(parser, byte);
    else
        read_length_byte(parser, byte);
}

/* True when the piece ends the body. */
static bool take_body(struct frame_parser *parser, struct cursor *input, struct span *piece)
{
    *piece = cursor_take(input, parser->length);
    parser->length -= piece->size;
    if (parser->length > 0)
        return false;
    *parser = (struct frame_parser){.limit = parser->limit};
    return true;
}

enum frame_event frame_parse(struct frame_parser *parser, struct cursor *input, struct span *piece)
{
    if (parser->state == FRAME_SKIPPING && !take_body(parser, input, piece))
        return FRAME_MORE;

    while (parser->state < FRAME_IN_BODY && cursor_left(input) > 0)
        read_header_byte(parser, cursor_next(input));

    if (parser->state == FRAME_FAILED)
        return FRAME_BROKEN;
    if (parser->state == FRAME_SKIPPING)
        return FRAME_OVERSIZED;
    if (parser->state != FRAME_IN_BODY)
        return FRAME_MORE;
    if (take_body(parser, input, piece))
        return FRAME_LAST_PIECE;
    return piece->size > 0 ? FRAME_PIECE : FRAME_MORE;
}
