"""Tells whether a model's API will take some bytes as an image.

An API that refuses an image refuses the whole conversation. The bytes are a program's, so their
structure is checked in Python, and no native decoder ever sees them.
"""

import io
import re
import warnings

from PIL import Image, ImageFile

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64
MAX_IMAGE_SIDE = 8000

# Despite its name, all that this lets past `verify` is a wrong checksum on a PNG's optional chunk.
# Decoders skip such a chunk, and the image of MCP's own reference server has one.
ImageFile.LOAD_TRUNCATED_IMAGES = True

# How each format begins and ends. Pillow reads only the start of a JPEG or a GIF.
_SHAPES = {
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "JPEG": rb"(?s)\xff\xd8\xff.*\xff\xd9",
    "GIF": rb"(?s)GIF8[79]a.*\x00;\Z",
}


def image_type(data: bytes) -> str | None:
    if len(data) > MAX_IMAGE_BYTES:
        return None
    # Pillow would hand a WebP file to libwebp, so only its stated length is checked.
    if webp := re.match(rb"(?s)RIFF(....)WEBPVP8[ LX].{10}", data):
        return "image/webp" if int.from_bytes(webp[1], "little") == len(data) - 8 else None
    kind = next((kind for kind, shape in _SHAPES.items() if re.match(shape, data)), None)
    if kind is None:
        return None
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=[kind]) as image,
        ):
            image.verify()
    except Exception:  # Pillow has no one class for a damaged file
        return None
    return f"image/{kind.lower()}" if max(image.size) <= MAX_IMAGE_SIDE else None
