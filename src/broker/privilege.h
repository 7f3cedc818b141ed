/* What a broker does last as root: stage the paths to show, and become an ordinary user. */
#pragma once

#include "broker/config.h"

/* True if the paths are now under LAUNCH_STAGE. If not, the template tries them where they are. */
MUST_USE bool privilege_stage_paths(const struct config *config);

/* Logs a failure. */
MUST_USE bool privilege_drop(const struct config *config);
