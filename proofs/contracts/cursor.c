/* The cursor, the character classes and UTF-8: what the other three proofs build on. */
#include "utf8.h"

#include "wire/utf8.c"
