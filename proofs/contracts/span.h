/*
 * Contracts for wire/span.h and wire/ascii.h. A contract on a declaration binds the definition in
 * src/, which Frama-C then proves against it. annotate.py explains the LOOP_ macros.
 */
#pragma once

#define LOOP_cursor_take_until_1 \
    loop invariant start <= cursor->at <= cursor->size; \
    loop assigns cursor->at; loop variant cursor->size - cursor->at;

#include "wire/ascii.h"
#include "wire/span.h"

/*@
  predicate is_readable(struct span span) = \valid_read(span.bytes + (0 .. span.size - 1));

  predicate is_in_bounds(struct cursor cursor) =
    cursor.at <= cursor.size && \valid_read(cursor.bytes + (0 .. cursor.size - 1));

  // The span is part of what the cursor has passed since it stood at `start`.
  predicate was_passed(struct span span, struct cursor cursor, integer start) =
    \base_addr(span.bytes) == \base_addr(cursor.bytes) &&
    start <= span.bytes - cursor.bytes <= cursor.at - span.size;

  // The span is the last bytes that the cursor has passed.
  predicate ends_at(struct span span, struct cursor cursor) =
    span.size <= cursor.at && span.bytes == cursor.bytes + (cursor.at - span.size);

  predicate is_digit(integer byte) = '0' <= byte <= '9';
  predicate is_hex(integer byte) = is_digit(byte) || 'a' <= byte <= 'f' || 'A' <= byte <= 'F';

  // RFC 9110, section 5.6.2. The ranges hold # $ % & ' and ^ _ ` too.
  predicate is_token(integer byte) =
    is_digit(byte) || 'A' <= byte <= 'Z' || '^' <= byte <= 'z' || '#' <= byte <= 0x27 ||
    byte == '!' || byte == '*' || byte == '+' || byte == '-' || byte == '.' || byte == '|' ||
    byte == '~';
*/

/* What takes a pointer is a macro: WP can then treat each struct as a variable of its own. */
#define IS_CURSOR(cursor) (\valid(cursor) && is_in_bounds(*(cursor)))
#define LEFT(cursor) ((cursor)->size - (cursor)->at)

#define IS_SAME(cursor, label) \
    ((cursor)->bytes == \at((cursor)->bytes, label) && (cursor)->size == \at((cursor)->size, label))

/* Since the label, the cursor has gone forward by at least this much, within its buffer. */
#define MOVED(cursor, label, least) \
    (\at((cursor)->at, label) + (least) <= (cursor)->at <= (cursor)->size)

/*@ assigns \nothing;
    ensures \result.bytes == span.bytes && \result.size == span.size && \result.at == 0; */
static inline struct cursor cursor_over(struct span span);

/*@ requires IS_CURSOR(cursor);
    assigns \nothing;
    ensures \result == LEFT(cursor); */
static inline size_t cursor_left(const struct cursor *cursor);

/*@ requires IS_CURSOR(cursor);
    assigns \nothing;
    ensures LEFT(cursor) > 0 ? 0 <= \result <= 255 : \result == CURSOR_END;
    ensures LEFT(cursor) > 0 ==> \result == cursor->bytes[cursor->at]; */
static inline int cursor_peek(const struct cursor *cursor);

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures \old(LEFT(cursor)) > 0
      ? 0 <= \result <= 255 && \result == \old(cursor->bytes[cursor->at]) &&
        cursor->at == \old(cursor->at) + 1
      : \result == CURSOR_END && cursor->at == \old(cursor->at); */
static inline int cursor_next(struct cursor *cursor);

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures cursor->at == \old(cursor->at) + (\result ? 1 : 0) <= cursor->size;
    ensures \result <==> \old(LEFT(cursor) > 0 && cursor->bytes[cursor->at] == wanted); */
static inline bool cursor_accept(struct cursor *cursor, uint8_t wanted);

/*@ requires IS_CURSOR(cursor) && start <= cursor->at;
    assigns \nothing;
    ensures \result.bytes == cursor->bytes + start && \result.size == cursor->at - start; */
static inline struct span cursor_since(const struct cursor *cursor, size_t start);

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures \result.size == \min(most, \old(LEFT(cursor)));
    ensures cursor->at == \old(cursor->at) + \result.size && ends_at(\result, *cursor); */
static inline struct span cursor_take(struct cursor *cursor, uint64_t most);

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures MOVED(cursor, Pre, \result.size) && ends_at(\result, *cursor);
    ensures cursor->at == \old(cursor->at) + \result.size;
    ensures LEFT(cursor) == 0 || cursor->bytes[cursor->at] == stop; */
static inline struct span cursor_take_until(struct cursor *cursor, uint8_t stop);

/*@ assigns \nothing;
    ensures \result <==> '0' <= byte <= '9'; */
static inline bool ascii_is_digit(int byte);

/*@ assigns \nothing;
    ensures \result == ('A' <= byte <= 'Z' ? byte + 32 : byte); */
static inline int ascii_to_lower(int byte);

/*@ assigns \nothing;
    ensures -1 <= \result < 16 && (\result >= 0 <==> is_hex(byte)); */
static inline int ascii_hex_value(int byte);

/*@ assigns \nothing;
    ensures \result <==> is_token(byte); */
static inline bool ascii_is_token(int byte);
