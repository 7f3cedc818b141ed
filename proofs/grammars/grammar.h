/*
 * Grammars as code, over one text of at most LENGTH unknown bytes. A rule takes the set of places
 * where it may begin, and returns the set of places where it can then end. So a sequence is a
 * nesting of calls, an alternative is `|`, and an option is `at | rule(at)`.
 */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#ifndef LENGTH
#define LENGTH 8
#endif

/* Bit N stands for the place before byte N. A narrow type makes the proof quicker. */
#if LENGTH < 16
typedef uint16_t places;
#else
typedef uint64_t places;
#endif

static uint8_t text[LENGTH];
static size_t text_size;

/* CBMC lets a function without a body return any value. */
uint8_t nondet_byte(void);

static size_t choose_up_to(size_t most)
{
    size_t number = nondet_byte();
    return number < most ? number : most;
}

static void choose_text(void)
{
    text_size = choose_up_to(LENGTH);
    for (size_t i = 0; i < LENGTH; i++)
        text[i] = nondet_byte();
}

#define PLACE(index) ((places)((places)1 << (index)))

/* The places before the bytes in this range. */
static places bytes_in(uint8_t least, uint8_t most)
{
    places found = 0;
    for (size_t i = 0; i < LENGTH; i++)
        found |= (places)(text[i] >= least && text[i] <= most) << i;
    return found & (PLACE(text_size) - 1);
}

/* The places before any of these characters. */
static places among(const char *characters)
{
    places found = 0;
    for (; *characters; characters++)
        found |= bytes_in(*characters, *characters);
    return found;
}

static places one_of(places at, places bytes)
{
    return (at & bytes) << 1;
}

/* Adding a place to a run of bytes carries a bit through to the end of that run. */
static places any_number_of(places at, places bytes)
{
    return at | (((at & bytes) + bytes) ^ bytes);
}

static places one_or_more_of(places at, places bytes)
{
    return any_number_of(one_of(at, bytes), bytes);
}

static places word(places at, const char *characters)
{
    for (; *characters; characters++)
        at = one_of(at, bytes_in(*characters, *characters));
    return at;
}
