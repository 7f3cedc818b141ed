/* Base64 as in RFC 4648, section 4, with padding. */
#pragma once

#include "wire/buffer.h"

void base64_put_encoded(struct buffer *buffer, struct span bytes);

/* False if the text is not base64. */
MUST_USE bool base64_put_decoded(struct buffer *buffer, struct span text);
