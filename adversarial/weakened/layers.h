/*
 * The test-only build. It links the release objects with --wrap, so src/ holds no switch at all.
 * GLOVEBOX_OFF names the layers to turn off, each between commas.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LAYERS_VARIABLE "GLOVEBOX_OFF"

/* Declares the original, and begins the definition of what stands in for it. */
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

static inline bool is_off(const char *layer)
{
    char wanted[32];
    snprintf(wanted, sizeof wanted, ",%s,", layer);
    const char *layers = getenv(LAYERS_VARIABLE);
    return layers && strstr(layers, wanted);
}
