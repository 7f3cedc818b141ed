/* Contracts for wire/base64.h. */
#pragma once

#include "assumed.h"

#include "wire/base64.h"

//@ requires \valid(buffer) && is_readable(bytes); terminates \true; assigns *buffer;
void base64_put_encoded(struct buffer *buffer, struct span bytes);

//@ requires \valid(buffer) && is_readable(text); terminates \true; assigns *buffer;
bool base64_put_decoded(struct buffer *buffer, struct span text);
