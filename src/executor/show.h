/* `glovebox policy`: hands the tables that are enforced to engine/policy.py, which prints them. */
#pragma once

#include "confine/confine.h"

/* Returns the exit status. */
int show_policy(struct confinement *confinement, char **arguments);
