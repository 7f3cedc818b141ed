/* Base64 in both directions, for any bytes. */
#include "base64.h"

#define LOOP_base64_put_encoded_1 \
    loop invariant cursor.at <= cursor.size; loop assigns cursor.at, *buffer; loop variant LEFT(&cursor);
#define LOOP_base64_put_encoded_2 loop assigns i, bits; loop variant group.size - i;
#define LOOP_base64_put_encoded_3 loop assigns i, digits[0 .. 3]; loop variant 4 - i;

/* CURSOR_END is looked for as the byte 0xff, and must not be found. */
#define LACKS_END(first) \
    loop invariant \forall integer i; first <= i < first + 16 ==> alphabet[i] != 0xff;
#define LOOP_base64_put_decoded_1                                             \
    loop invariant cursor.at <= cursor.size;                                  \
    LACKS_END(0) LACKS_END(16) LACKS_END(32) LACKS_END(48)                    \
    loop assigns cursor.at, digit, bits, *buffer; loop variant LEFT(&cursor);

#include "wire/base64.c"
