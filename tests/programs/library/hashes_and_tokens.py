import base64
import hashlib
import hmac
import secrets
import uuid
import zlib

body = b'{"event": "paid"}'
print(hmac.new(b"key", body, "sha256").hexdigest(), hashlib.md5(body).hexdigest(), zlib.crc32(body))
print(base64.urlsafe_b64encode(hashlib.pbkdf2_hmac("sha512", b"password", b"salt", 1000)))
print(uuid.uuid5(uuid.NAMESPACE_DNS, "example.org"), uuid.uuid4().version, uuid.uuid1().version)
len(secrets.token_hex(16))
