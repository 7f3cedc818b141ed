/* The string codecs, for any bytes at all: not only for strings that have passed the scanner. */
#include "text.h"
#include "utf8.h"

#define IS_OVER(cursor, string)                                                      \
    (is_in_bounds(cursor) && ((cursor).size == 0 ||                                  \
                              ((cursor).bytes == (string).bytes + 1 && (cursor).size == (string).size - 2)))

/*@ requires is_readable(string);
    assigns \nothing;
    ensures IS_OVER(\result.cursor, string); */
struct text_reader text_reader_begin(struct span string);

/*@ requires \valid(reader) && is_in_bounds(reader->cursor) && \valid(piece);
    assigns reader->cursor, reader->character[..], *piece;
    ensures IS_SAME(&reader->cursor, Pre) && MOVED(&reader->cursor, Pre, \result ? 1 : 0);
    ensures is_readable(*piece);
    ensures (piece->bytes == &reader->character[0] && piece->size <= UTF8_MAX_SIZE) ||
      ends_at(*piece, reader->cursor); */
bool text_reader_next(struct text_reader *reader, struct span *piece);

#define LOOP_text_decode_1                                                                   \
    loop invariant IS_OVER(reader.cursor, string) && *size <= capacity;                      \
    loop assigns reader.cursor, reader.character[..], piece, *size, bytes[0 .. capacity - 1]; \
    loop variant LEFT(&reader.cursor);

//@ requires is_readable(string); assigns \nothing;
bool text_is_plain_path(struct span string);
#define LOOP_text_is_plain_path_1                                  \
    loop invariant is_in_bounds(reader.cursor);                    \
    loop assigns reader.cursor, reader.character[..], piece, dots; \
    loop variant LEFT(&reader.cursor);
#define LOOP_text_is_plain_path_2 loop assigns i, dots; loop variant piece.size - i;

//@ requires \valid(buffer) && is_readable(text); assigns *buffer;
void text_put_escaped(struct buffer *buffer, struct span text);
#define LOOP_text_put_escaped_1 \
    loop invariant cursor.at <= cursor.size; loop assigns cursor.at, *buffer; loop variant LEFT(&cursor);
#define LOOP_text_put_escaped_2 \
    loop invariant start <= cursor.at <= cursor.size; loop assigns cursor.at; loop variant LEFT(&cursor);

//@ requires \valid(buffer) && is_readable(json); assigns *buffer;
void text_put_ascii(struct buffer *buffer, struct span json);
#define LOOP_text_put_ascii_1 LOOP_text_put_escaped_1

/* The rest only serves the proof of the above. */

//@ assigns \nothing;
static inline uint8_t text_short_escape(uint8_t byte);

//@ assigns \nothing;
static inline size_t text_escaped_size(uint8_t byte);

/* A byte that is no digit counts as -1. */
/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures MOVED(cursor, Pre, 0) && -0x10000 < \result < 0x10000; */
static int32_t read_hex(struct cursor *cursor);
#define LOOP_read_hex_1                                                                         \
    loop invariant MOVED(cursor, Pre, 0) && 0 <= i <= 4;                                        \
    loop invariant \abs(unit) < (i == 0 ? 1 : i == 1 ? 16 : i == 2 ? 256 : i == 3 ? 4096 : 65536); \
    loop assigns cursor->at, i, unit; loop variant 4 - i;

//@ requires IS_CURSOR(cursor); assigns *cursor; ensures IS_SAME(cursor, Pre) && MOVED(cursor, Pre, 0);
static int32_t read_unicode_escape(struct cursor *cursor);

//@ requires IS_CURSOR(cursor); assigns *cursor; ensures IS_SAME(cursor, Pre) && MOVED(cursor, Pre, 0);
static int32_t read_escape(struct cursor *cursor);
#define LOOP_read_escape_1 loop assigns byte; loop variant 14 - byte;

//@ requires \valid(buffer) && unit >= 0; assigns *buffer;
static void put_unit(struct buffer *buffer, int32_t unit);
#define LOOP_put_unit_1 \
    loop invariant 1 <= i <= 5 && unit >= 0; loop assigns i, unit, escape[2 .. 5]; loop variant i;

#include "wire/text.c"
#include "wire/utf8.c"
