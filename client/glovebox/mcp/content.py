"""A program's result as MCP content, bounded so that it can't fill the model's context."""

import base64
import contextlib
import dataclasses
import itertools
import mimetypes
import secrets
import threading
from typing import Any
from urllib.parse import quote

from mcp import MCPError, types

from .. import Result
from .._text import TEXT_CHARS, encodable, quoted
from .images import image_type

MAX_IMAGES = 10
# Of all the images in one result, as base64. A request to Claude's API may have 32 MB, and holds
# the earlier results too.
MAX_IMAGE_CHARS = 10_000_000
MAX_FILE_BLOCKS = 20
MAX_FILE_CHARS = TEXT_CHARS  # of all the files in one result together, as text or base64
MAX_LISTED_FILES = 100
MAX_URI_CHARS = 500
MAX_KEPT_BYTES = 64 << 20
MAX_KEPT_FILES = 20_000
FIRST_VERSION_WITH_LINKS = "2025-06-18"
FILE_TEMPLATE = types.ResourceTemplate(
    name="file",
    uri_template="glovebox:///runs/{run}/out/{+name}",
    description="A program's file that did not fit in its result.",
)

Contents = types.TextResourceContents | types.BlobResourceContents


class Files:
    """The latest runs' files, which the host can read as resources."""

    def __init__(self) -> None:
        self._kept: dict[str, bytes] = {}
        self._lock = threading.Lock()  # results are rendered in threads

    def keep(self, files: dict[str, bytes]) -> str:
        """Returns what comes before a file's name in its URI."""
        # Not a count: a conversation can outlive this process, and still hold its links.
        folder = f"glovebox:///runs/{secrets.token_hex(6)}/out/"
        with self._lock:
            self._kept |= {_uri(folder, name): data for name, data in files.items()}
            size = sum(len(uri) + len(data) for uri, data in self._kept.items())
            for uri in list(self._kept):
                if size <= MAX_KEPT_BYTES and len(self._kept) <= MAX_KEPT_FILES:
                    break
                size -= len(uri) + len(self._kept.pop(uri))
        return folder

    def read(self, uri: str) -> Contents:
        if (data := self._kept.get(uri)) is None:
            raise MCPError(types.INVALID_PARAMS, "there is no such file, or it is no longer kept")
        return _contents(uri, data)


def render(
    result: Result, files: Files, protocol_version: str, notice: str = ""
) -> list[types.ContentBlock]:
    """Our own notices come before the first heading, where a program can't write."""
    images: list[types.ImageContent] = []
    listed = dict(itertools.islice(result.files.items(), MAX_LISTED_FILES))
    # `data` has real bytes and dates. Any of them makes `value` one string.
    lifted = _lift_images(result.value if result.data is None else result.data, images)
    shown = dataclasses.replace(result, value=lifted, data=None) if images else result
    text = dataclasses.replace(shown, files=listed).text()
    blocks: list[types.ContentBlock] = []
    left_out: dict[str, bytes] = {}
    room = MAX_FILE_CHARS
    for name, data in result.files.items():
        if (kind := image_type(data)) and _add_image(data, kind, images):
            continue
        uri = _uri("glovebox:///out/", name)
        if len(blocks) < MAX_FILE_BLOCKS and len(data) <= room and len(uri) <= MAX_URI_CHARS:
            contents = _contents(uri, data)
            size = len(getattr(contents, "blob", data))
            if size <= room:
                room -= size
                blocks.append(types.EmbeddedResource(resource=contents))
                continue
        left_out[name] = data
    if left_out:
        folder = files.keep(left_out)
        text = (
            f"{len(left_out)} of the {len(result.files)} files did not fit here. "
            f"Each can be read as the resource {folder}NAME.\n{text}"
        )
        if protocol_version >= FIRST_VERSION_WITH_LINKS:
            blocks += _links(folder, left_out, MAX_FILE_BLOCKS - len(blocks))
    return [types.TextContent(text=f"{notice}\n{text}" if notice else text), *images, *blocks]


def _lift_images(value: Any, images: list[types.ImageContent]) -> Any:
    """Moves each image, as bytes or as MCP's block, to `images`, and leaves a note in its place."""
    if isinstance(value, bytes):
        return _lift_image(value, images) or value
    if isinstance(value, list):
        return [_lift_images(item, images) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") != "image" or not isinstance(value.get("data"), str):
        return {key: _lift_images(item, images) for key, item in value.items()}
    with contextlib.suppress(ValueError):
        if note := _lift_image(base64.b64decode(value["data"]), images):
            return value | {"data": note}
    return value


def _lift_image(data: bytes, images: list[types.ImageContent]) -> str | None:
    if not (kind := image_type(data)):
        return None
    if _add_image(data, kind, images):
        return f"(shown as image {len(images)})"
    return "(not shown: the result has no room for another image)"


def _add_image(data: bytes, kind: str, images: list[types.ImageContent]) -> bool:
    text = _base64(data)
    chars = len(text) + sum(len(image.data) for image in images)
    if fits := len(images) < MAX_IMAGES and chars <= MAX_IMAGE_CHARS:
        images.append(types.ImageContent(data=text, mime_type=kind))
    return fits


def _links(folder: str, files: dict[str, bytes], count: int) -> list[types.ResourceLink]:
    uris = ((_uri(folder, name), data) for name, data in files.items())
    links = (
        types.ResourceLink(
            uri=uri, name=uri.removeprefix(folder), size=len(data), mime_type=_guess_type(uri)
        )
        for uri, data in uris
        if len(uri) <= MAX_URI_CHARS
    )
    return list(itertools.islice(links, count))


def _contents(uri: str, data: bytes) -> Contents:
    """A file is never altered, so one with control characters or our headings is not text."""
    with contextlib.suppress(UnicodeDecodeError):
        text = data.decode()
        if quoted(text, len(text)) == text.replace("\r\n", "\n").removesuffix("\n"):
            return types.TextResourceContents(uri=uri, mime_type=_guess_type(uri), text=text)
    # Not the name's type: a host would pass a damaged "image/png" to the model.
    kind = "application/octet-stream"
    return types.BlobResourceContents(uri=uri, blob=_base64(data), mime_type=kind)


def _uri(folder: str, name: str) -> str:
    return folder + quote(encodable(name))


def _guess_type(uri: str) -> str | None:
    return mimetypes.guess_type(uri)[0]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
