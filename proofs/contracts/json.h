/* Contracts for wire/json.h. */
#pragma once

#include "span.h"

#include "wire/json.h"

/*@ requires IS_CURSOR(cursor);
    terminates \true;
    assigns cursor->at;
    ensures MOVED(cursor, Pre, \result ? 1 : 0); */
bool json_skip_value(struct cursor *cursor, size_t max_depth);

/*@ requires IS_CURSOR(cursor);
    terminates \true;
    assigns cursor->at;
    ensures MOVED(cursor, Pre, 0);
    ensures no_byte_is_left_unread: \result ==> LEFT(cursor) == 0; */
bool json_scan_document(struct cursor *cursor);

/*@ requires is_readable(document);
    terminates \true;
    assigns \nothing;
    ensures \result.cursor.bytes == document.bytes && \result.cursor.size == document.size;
    ensures \result.cursor.at <= document.size && !\result.valid; */
struct json_walk json_walk_begin(struct span document);

#define IS_WALK(walk, key, value)                                                  \
    (\valid(walk) && is_in_bounds(walk->cursor) && \valid(key) && \valid(value) && \
     \separated(walk, key, value))

/*@ requires IS_WALK(walk, key, value);
    terminates \true;
    assigns walk->cursor.at, walk->started, walk->over, walk->valid, *key, *value;
    ensures every_walk_ends: MOVED(&walk->cursor, Pre, \result ? 1 : 0);
    ensures spans_are_in_the_document: \result ==>
      was_passed(*key, walk->cursor, \old(walk->cursor.at)) && is_readable(*key) &&
      was_passed(*value, walk->cursor, \old(walk->cursor.at)) && is_readable(*value);
    ensures \result ==> value->size > 0 && (walk->closer == '}' ==> key->size >= 2);
    ensures no_byte_is_left_unread: walk->valid && !\old(walk->valid) ==> LEFT(&walk->cursor) == 0;
*/
bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value);
