/* Contracts for wire/utf8.h. */
#pragma once

#include "span.h"

#include "wire/utf8.h"

/*@ // What the first `seen` bytes of a character can amount to.
    predicate is_partial_point(integer point, integer size, integer seen) =
      0 <= point <
        (size == 2 ? 32 : 16) * (seen == 1 ? 1 : seen == 2 ? 64 : seen == 3 ? 4096 : 262144);
*/

/*@ requires IS_CURSOR(cursor);
    terminates \true;
    assigns cursor->at;
    ensures MOVED(cursor, Pre, \old(LEFT(cursor)) > 0 ? 1 : 0);
    ensures cursor->at <= \old(cursor->at) + UTF8_MAX_SIZE;
    ensures \old(LEFT(cursor)) == 0 ==> \result == UTF8_INVALID;
    ensures is_scalar_value: \result == UTF8_INVALID || 0 <= \result < 0xd800 ||
      0xdfff < \result <= 0x10ffff;
    ensures is_shortest_form: \result != UTF8_INVALID ==> cursor->at - \old(cursor->at) ==
      (\result < 0x80 ? 1 : \result < 0x800 ? 2 : \result < 0x10000 ? 3 : 4); */
int32_t utf8_next(struct cursor *cursor);
#define LOOP_utf8_next_1 \
    loop invariant 1 <= seen <= size && cursor->at == after_lead + seen - 1; \
    loop invariant cursor->at <= cursor->size && is_partial_point(point, size, seen); \
    loop assigns cursor->at, seen, point; loop variant size - seen;

/*@ requires \valid(bytes + (0 .. UTF8_MAX_SIZE - 1));
    terminates \true;
    assigns bytes[0 .. UTF8_MAX_SIZE - 1];
    ensures 1 <= \result <= UTF8_MAX_SIZE; */
size_t utf8_encode(uint32_t point, uint8_t bytes[UTF8_MAX_SIZE]);
#define LOOP_utf8_encode_1 \
    loop invariant 1 <= size <= UTF8_MAX_SIZE; loop assigns size; loop variant UTF8_MAX_SIZE - size;
#define LOOP_utf8_encode_2 \
    loop invariant i < size; loop assigns i, point, bytes[1 .. UTF8_MAX_SIZE - 1]; loop variant i;

/*@ assigns \nothing;
    ensures \result <==> 0x80 <= byte < 0xc0; */
static inline bool utf8_is_continuation(int byte);

/*@ assigns \nothing;
    ensures \result == (byte < 0xc0 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4); */
static inline size_t utf8_size_from_lead(int byte);

/*@ assigns \nothing;
    ensures \result <==> 0xd800 <= point <= 0xdfff; */
static inline bool utf8_is_surrogate(int32_t point);
