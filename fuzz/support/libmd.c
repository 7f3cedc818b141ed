/* MSan doesn't see what the distribution's libmd writes, so its digests are declared initialised.
 */
#include "support/msan.h"

#include <sha1.h>
#include <sha2.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __real_SHA1Final(uint8_t *digest, SHA1_CTX *hash);
void __real_SHA256Final(uint8_t *digest, SHA2_CTX *hash);
char *__real_SHA256End(SHA2_CTX *hash, char *text);

void __wrap_SHA1Final(uint8_t *digest, SHA1_CTX *hash)
{
    __real_SHA1Final(digest, hash);
    MSAN_TRUST(digest, SHA1_DIGEST_LENGTH);
}

void __wrap_SHA256Final(uint8_t *digest, SHA2_CTX *hash)
{
    __real_SHA256Final(digest, hash);
    MSAN_TRUST(digest, SHA256_DIGEST_LENGTH);
}

char *__wrap_SHA256End(SHA2_CTX *hash, char *text)
{
    __real_SHA256End(hash, text);
    MSAN_TRUST(text, SHA256_DIGEST_STRING_LENGTH);
    return text;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
