/* The template, which clones an executor for each of the broker's requests. See wire/launch.h. */
#pragma once

#include "confine/confine.h"

/* `arguments` ends in NULL, and goes to the engine. */
_Noreturn void template_serve(struct confinement *confinement, char **arguments);
