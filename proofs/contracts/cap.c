/* The output cap, for every limit and every text. */
#include "span.h"

#include "run/cap.h"
#include "utf8.h"
#include "wire/text.h"

/*@
  predicate is_sound(struct cap cap) =
    cap.head_size <= cap.head_cost <= cap.limit / 2 &&
    cap.head_cost + cap.tail_cost <= cap.limit && cap.head_size + cap.tail_size <= cap.limit &&
    (cap.tail_start == 0 || cap.head_size + cap.tail_start < cap.limit) &&
    (!cap.head_closed ==> cap.tail_size == cap.tail_start == cap.tail_cost == 0);

  lemma a_zeroed_cap_is_sound: \forall struct cap cap;
    cap.head_size == cap.head_cost == cap.tail_start == cap.tail_size == cap.tail_cost == 0 ==>
    is_sound(cap);

  // Every byte that was ever added.
  logic integer total(struct cap cap) = cap.head_size + cap.tail_size + cap.dropped;

  // The cap is still sound, its head is no shorter, and each new byte is either kept or counted.
  predicate has_grown(struct cap before, struct cap after, integer size) =
    is_sound(after) && total(after) == total(before) + size && after.head_size >= before.head_size;

  predicate is_in_ring(struct span span, struct cap cap) =
    \base_addr(span.bytes) == \base_addr(cap.storage) &&
    cap.head_size <= span.bytes - cap.storage <= cap.limit - span.size;
*/

#define IS_CAP(cap) (\valid(cap) && is_sound(*cap) && \valid(cap->storage + (0 .. cap->limit - 1)))
#define CAP_HEAD cap->head_size, cap->head_cost, cap->head_closed
#define CAP_TAIL cap->tail_start, cap->tail_size, cap->tail_cost, cap->dropped
#define CAP_RING cap->storage[\at(cap->head_size, Pre) .. cap->limit - 1]

/*@ requires \valid_read(cap);
    assigns \nothing;
    ensures \result <==> is_sound(*cap); */
static inline bool cap_is_valid(const struct cap *cap);

/*@ requires IS_CAP(cap) && is_readable(text) && total(*cap) + text.size <= UINT64_MAX;
    assigns CAP_HEAD, CAP_TAIL, CAP_RING;
    ensures has_grown(\old(*cap), *cap, text.size); */
void cap_add(struct cap *cap, struct span text);
#define LOOP_cap_add_1 \
    loop invariant cursor.at <= cursor.size && has_grown(\at(*cap, Pre), *cap, cursor.at); \
    loop assigns cursor.at, byte, CAP_HEAD, CAP_TAIL, CAP_RING; loop variant LEFT(&cursor);

/*@ requires IS_CAP(cap) && total(*cap) <= UINT64_MAX;
    assigns CAP_TAIL;
    ensures has_grown(\old(*cap), *cap, 0);
    ensures \result.head.bytes == cap->storage && \result.head.size == cap->head_size;
    ensures spans_are_in_the_storage: is_in_ring(\result.tail[0], *cap) &&
      is_in_ring(\result.tail[1], *cap);
    ensures \result.tail[0].size + \result.tail[1].size == cap->tail_size;
    ensures the_mark_fits: \result.has_mark && cap->tail_size > 0 ==>
      cap->head_cost + CAP_MARK_ROOM + cap->tail_cost <= cap->limit; */
struct cap_text cap_finish(struct cap *cap);
#define LOOP_cap_finish_1 \
    loop invariant has_grown(\at(*cap, Pre), *cap, 0); \
    loop assigns CAP_TAIL; loop variant cap->tail_size;

/*@ requires \valid_read(cap);
    assigns \nothing;
    ensures \result.bytes == cap->storage && \result.size == cap->head_size; */
static inline struct span cap_head(const struct cap *cap);

/* The rest only serves the proof of the above. */

//@ assigns \nothing;
static inline uint8_t text_short_escape(uint8_t byte);

//@ assigns \nothing; ensures 1 <= \result <= 6;
static inline size_t text_escaped_size(uint8_t byte);

//@ requires IS_CAP(cap); assigns \nothing; ensures \result == cap->limit - cap->head_size;
static size_t ring_capacity(const struct cap *cap);

//@ requires IS_CAP(cap); assigns \nothing; ensures \result == cap->limit - cap->head_cost;
static size_t tail_budget(const struct cap *cap);

/*@ requires IS_CAP(cap) && cap->head_size < cap->limit && cap->head_size + distance <= cap->limit;
    assigns \nothing;
    ensures cap->head_size + \result < cap->limit; */
static size_t ring_place(const struct cap *cap, size_t distance);

//@ requires IS_CAP(cap) && cap->tail_size > 0; assigns \nothing;
static uint8_t oldest_byte(const struct cap *cap);

/*@ requires IS_CAP(cap) && cap->tail_size > 0 && total(*cap) <= UINT64_MAX;
    assigns CAP_TAIL;
    ensures has_grown(\old(*cap), *cap, 0);
    ensures cap->tail_size < \old(cap->tail_size); */
static void drop_oldest(struct cap *cap);

/*@ requires IS_CAP(cap);
    assigns CAP_HEAD, CAP_RING;
    ensures is_sound(*cap) && (\result || cap->head_closed);
    ensures cap->head_size == \old(cap->head_size) + (\result ? 1 : 0); */
static bool add_to_head(struct cap *cap, uint8_t byte);

/*@ requires IS_CAP(cap);
    assigns \nothing;
    ensures \result <==> cap->head_cost + cap->tail_cost + cost <= cap->limit &&
      cap->head_size + cap->tail_size < cap->limit; */
static bool tail_has_room(const struct cap *cap, size_t cost);

/*@ requires IS_CAP(cap) && cap->head_closed && total(*cap) < UINT64_MAX;
    assigns CAP_TAIL, CAP_RING;
    ensures has_grown(\old(*cap), *cap, 1); */
static void add_to_tail(struct cap *cap, uint8_t byte);
#define LOOP_add_to_tail_1 \
    loop invariant has_grown(\at(*cap, Pre), *cap, 0); \
    loop assigns CAP_TAIL; loop variant cap->tail_size;

#include "run/cap.c"
