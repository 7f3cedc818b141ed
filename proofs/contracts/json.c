/* The JSON scanner, for every input of every size. */
#include "json.h"
#include "utf8.h"

#define LOOP_json_skip_value_1 \
    loop invariant MOVED(cursor, LoopEntry, 0) && depth <= JSON_MAX_DEPTH; \
    loop assigns cursor->at, depth, closers[..], key; loop variant LEFT(cursor);
#define LOOP_json_skip_value_2 \
    loop invariant MOVED(cursor, LoopEntry, 0) && depth <= JSON_MAX_DEPTH; \
    loop assigns cursor->at, depth; loop variant depth;

/* The rest only serves the proof of json.h. A step that succeeds takes at least `least`. */
#define STEPS(least)            \
    requires IS_CURSOR(cursor); \
    assigns cursor->at;         \
    ensures MOVED(cursor, Pre, least)

//@ STEPS(0);
static inline void skip_space(struct cursor *cursor);
#define LOOP_skip_space_1 \
    loop invariant MOVED(cursor, LoopEntry, 0); \
    loop assigns cursor->at, byte; loop variant LEFT(cursor);
//@ STEPS(\result ? 1 : 0);
static inline bool accept_after_space(struct cursor *cursor, uint8_t wanted);
//@ STEPS(\result ? 1 : 0);
static inline bool skip_digits(struct cursor *cursor);
#define LOOP_skip_digits_1 \
    loop invariant MOVED(cursor, LoopEntry, 0); \
    loop assigns cursor->at; loop variant LEFT(cursor);
//@ STEPS(\result ? 1 : 0);
static inline bool skip_number(struct cursor *cursor);
//@ STEPS(0);
static bool skip_escape(struct cursor *cursor);
#define LOOP_skip_escape_1 \
    loop invariant MOVED(cursor, LoopEntry, 0); \
    loop assigns cursor->at, i; loop variant 4 - i;
//@ STEPS(\result ? 2 : 0);
static bool skip_string(struct cursor *cursor);
#define LOOP_skip_string_1 \
    loop invariant MOVED(cursor, LoopEntry, 0); \
    loop assigns cursor->at; loop variant LEFT(cursor);
#define LOOP_skip_string_2 \
    loop invariant MOVED(cursor, LoopEntry, 0); \
    loop assigns cursor->at; loop variant LEFT(cursor);
/*@ requires \valid_read(word + (0 .. size - 1));
    requires \forall integer i; 0 <= i < size ==> word[i] >= 0;
    STEPS(\result ? size : 0); */
static bool skip_word(struct cursor *cursor, const char *word, size_t size);
#define LOOP_skip_word_1 \
    loop invariant MOVED(cursor, LoopEntry, i); \
    loop assigns cursor->at, i; loop variant size - i;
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
