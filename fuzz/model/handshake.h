/* The reference reading of the HTTP request that opens a connection. The token is "secret". */
#pragma once

#include "support/fuzz.h"
#include "wire/http.h"

enum http_verdict handshake_predict(struct span stream, bool needs_token);

/* The trimmed value of the first header with this lower-case name. `bytes` is NULL if none has it.
 */
struct span handshake_header(struct span head, const char *name);
