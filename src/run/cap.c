#include "run/cap.h"

#include "wire/text.h"

static size_t ring_capacity(const struct cap *cap)
{
    return cap->limit - cap->head_size;
}

static size_t tail_budget(const struct cap *cap)
{
    return cap->limit - cap->head_cost;
}

/* The place in the ring that lies this far, at most once round, after the tail's start. */
static size_t ring_place(const struct cap *cap, size_t distance)
{
    size_t to_end = ring_capacity(cap) - cap->tail_start;
    return distance < to_end ? cap->tail_start + distance : distance - to_end;
}

static uint8_t oldest_byte(const struct cap *cap)
{
    return cap->storage[cap->head_size + cap->tail_start];
}

static void drop_oldest(struct cap *cap)
{
    size_t cost = text_escaped_size(oldest_byte(cap));
    cap->tail_cost -= cost < cap->tail_cost ? cost : cap->tail_cost;
    cap->tail_start = ring_place(cap, 1);
    cap->tail_size--;
    cap->dropped++;
}

/* A character's first byte goes in only if all of its bytes will. */
static bool add_to_head(struct cap *cap, uint8_t byte)
{
    size_t cost = text_escaped_size(byte);
    if (cap->head_closed ||
        cost + utf8_size_from_lead(byte) - 1 > cap->limit / 2 - cap->head_cost) {
        cap->head_closed = true;
        return false;
    }
    cap->storage[cap->head_size++] = byte;
    cap->head_cost += cost;
    return true;
}

static bool tail_has_room(const struct cap *cap, size_t cost)
{
    return cost <= tail_budget(cap) - cap->tail_cost && cap->tail_size < ring_capacity(cap);
}

static void add_to_tail(struct cap *cap, uint8_t byte)
{
    size_t cost = text_escaped_size(byte);
    while (cap->tail_size > 0 && !tail_has_room(cap, cost))
        drop_oldest(cap);
    if (!tail_has_room(cap, cost)) {
        cap->dropped++;
        return;
    }
    cap->storage[cap->head_size + ring_place(cap, cap->tail_size)] = byte;
    cap->tail_size++;
    cap->tail_cost += cost;
}

void cap_add(struct cap *cap, struct span text)
{
    struct cursor cursor = cursor_over(text);
    for (int byte; (byte = cursor_next(&cursor)) != CURSOR_END;)
        if (!add_to_head(cap, (uint8_t)byte))
            add_to_tail(cap, (uint8_t)byte);
}

struct cap_text cap_finish(struct cap *cap)
{
    bool has_mark = cap->dropped > 0 && tail_budget(cap) >= CAP_MARK_ROOM;
    while (cap->tail_size > 0 && ((has_mark && !tail_has_room(cap, CAP_MARK_ROOM)) ||
                                  utf8_is_continuation(oldest_byte(cap))))
        drop_oldest(cap);

    const uint8_t *ring = cap->storage + cap->head_size;
    size_t to_end = ring_capacity(cap) - cap->tail_start;
    size_t first = cap->tail_size < to_end ? cap->tail_size : to_end;
    return (struct cap_text){
        cap_head(cap),
        has_mark,
        {{ring + cap->tail_start, first}, {ring, cap->tail_size - first}},
    };
}
