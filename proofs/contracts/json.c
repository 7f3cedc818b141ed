/* The JSON scanner, for every input of every size. */
#include "span.h"

#include "utf8.h"
#include "wire/json.h"

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures MOVED(cursor, Pre, \result ? 1 : 0); */
bool json_skip_value(struct cursor *cursor, size_t max_depth);

/*@ requires IS_CURSOR(cursor);
    assigns cursor->at;
    ensures MOVED(cursor, Pre, 0);
    ensures no_byte_is_left_unread: \result ==> LEFT(cursor) == 0; */
bool json_scan_document(struct cursor *cursor);

/*@ requires is_readable(document);
    assigns \nothing;
    ensures \result.cursor.bytes == document.bytes && \result.cursor.size == document.size;
    ensures \result.cursor.at <= document.size && !\result.valid; */
struct json_walk json_walk_begin(struct span document);

#define IS_WALK(walk, key, value)                                                  \
    (\valid(walk) && is_in_bounds(walk->cursor) && \valid(key) && \valid(value) && \
     \separated(walk, key, value))

/*@ requires IS_WALK(walk, key, value);
    assigns walk->cursor.at, walk->started, walk->over, walk->valid, *key, *value;
    ensures every_walk_ends: MOVED(&walk->cursor, Pre, \result ? 1 : 0);
    ensures spans_are_in_the_document: \result ==>
      was_passed(*key, walk->cursor, \old(walk->cursor.at)) && is_readable(*key) &&
      was_passed(*value, walk->cursor, \old(walk->cursor.at)) && is_readable(*value);
    ensures \result ==> value->size > 0 && (walk->closer == '}' ==> key->size >= 2);
    ensures no_byte_is_left_unread: walk->valid && !\old(walk->valid) ==> LEFT(&walk->cursor) == 0;
*/
bool json_walk_next(struct json_walk *walk, struct span *key, struct span *value);

/* The rest only serves the proof of the above. A step that succeeds takes at least `least`. */
#define STEPS(least)            \
    requires IS_CURSOR(cursor); \
    assigns cursor->at;         \
    ensures MOVED(cursor, Pre, least)

//@ STEPS(0);
static inline void skip_space(struct cursor *cursor);
//@ STEPS(\result ? 1 : 0);
static inline bool accept_after_space(struct cursor *cursor, uint8_t wanted);
//@ STEPS(\result ? 1 : 0);
static inline bool skip_digits(struct cursor *cursor);
//@ STEPS(\result ? 1 : 0);
static inline bool skip_number(struct cursor *cursor);
//@ STEPS(0);
static bool skip_escape(struct cursor *cursor);
//@ STEPS(\result ? 2 : 0);
static bool skip_string(struct cursor *cursor);
/*@ requires \valid_read(word + (0 .. size - 1));
    requires \forall integer i; 0 <= i < size ==> word[i] >= 0;
    STEPS(\result ? size : 0); */
static bool skip_word(struct cursor *cursor, const char *word, size_t size);
//@ STEPS(\result ? 1 : 0);
static inline bool skip_scalar(struct cursor *cursor);
//@ STEPS(\result != 0 ? 1 : 0);
static inline uint8_t take_opener(struct cursor *cursor);
//@ STEPS(0); ensures \result ==> LEFT(cursor) == 0;
static bool only_space_is_left(struct cursor *cursor);

/*@ assigns \nothing;
    ensures \result ==> byte != CURSOR_END; */
static inline bool is_plain(int byte);

/*@ requires IS_CURSOR(cursor) && \valid(key) && \separated(cursor, key);
    assigns cursor->at, *key;
    ensures MOVED(cursor, Pre, 0);
    ensures \result ==> was_passed(*key, *cursor, \old(cursor->at));
    ensures \result && closer == '}' ==> key->size >= 2; */
static inline bool take_key(struct cursor *cursor, uint8_t closer, struct span *key);

/*@ requires IS_WALK(walk, key, value);
    assigns walk->cursor.at, walk->started, walk->valid, *key, *value;
    ensures MOVED(&walk->cursor, Pre, \result ? 1 : 0);
    ensures \result ==> was_passed(*key, walk->cursor, \old(walk->cursor.at)) &&
      was_passed(*value, walk->cursor, \old(walk->cursor.at));
    ensures \result ==> value->size > 0 && (walk->closer == '}' ==> key->size >= 2);
    ensures walk->valid && !\old(walk->valid) ==> LEFT(&walk->cursor) == 0; */
static bool take_member(struct json_walk *walk, struct span *key, struct span *value);

#include "wire/json.c"
