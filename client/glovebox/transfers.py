"""Data that is too large for one message, for one run or step. docs/protocol.md has the requests.

The broker relays a transfer unread, so every request here is the executor's word. What no honest
executor would ask raises Violation. What passes a bound raises Refusal, which the program sees.
"""

import base64
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from . import wire
from .sources import FILES_PER_MB, Source
from .workers import Workers

MAX_PIECE_BYTES = 3 << 16
ENVELOPE_BYTES = 256
LEAST_COST = 4096  # of a payload, so that a bound on their bytes also bounds their number


class Violation(Exception):
    pass


class Refusal(Exception):
    pass


def could_pass_for_handle(payload: bytes) -> bool:
    return payload.startswith(b"{") and b'"$large":' in payload


class Outgoing:
    """What the executor may read, each thing once: files, stdin, inputs and tools' results."""

    def __init__(self, limits: dict[str, int], workers: Workers) -> None:
        self._piece = min(MAX_PIECE_BYTES, (limits["max_message_bytes"] - ENVELOPE_BYTES) // 4 * 3)
        self._memory_mb = limits["memory_mb"]
        self._workers = workers
        self._ids = itertools.count(1)
        self._unread: dict[int, Source] = {}
        self._begun: dict[int, BinaryIO] = {}
        self._on_disk: int | None = None  # the one file of ours that is open
        self._costs: dict[int, int] = {}  # of the JSON that has not been read to its end
        self._held = 0

    def offer(self, source: Source) -> int:
        transfer_id = next(self._ids)
        self._unread[transfer_id] = source
        return transfer_id

    def offer_json(self, payload: bytes) -> dict[str, int]:
        """Returns the handle that stands for it."""
        cost = max(len(payload), LEAST_COST)
        if self._held + cost > self._memory_mb << 20:
            beside = f", beside {self._held} that the program has not read" if self._held else ""
            raise Refusal(f"{len(payload)} bytes{beside}, and memory_mb is {self._memory_mb}")
        transfer_id = self.offer(Source(payload, len(payload)))
        self._costs[transfer_id] = cost
        self._held += cost
        return {"$large": len(payload), "id": transfer_id}

    async def read(self, transfer_id: object) -> bytes:
        """The next piece, in base64. It is empty at the end."""
        if type(transfer_id) is not int:
            raise Violation("a transfer's id is not a whole number")
        try:
            if transfer_id in self._unread:
                self._begin(transfer_id, self._unread.pop(transfer_id))
            if (file := self._begun.get(transfer_id)) is None:
                raise Violation("it asked for data that it was not offered")
            if transfer_id == self._on_disk:
                piece = await self._workers.call(lambda: file.read(self._piece))
            else:
                piece = file.read(self._piece)
        except OSError as error:
            raise Refusal(f"the client cannot read it: {error.strerror}") from None
        if not piece:
            self._end(transfer_id)
        return base64.b64encode(piece)

    def close(self) -> None:
        self._unread.clear()
        for transfer_id in list(self._begun):
            self._end(transfer_id)

    def _begin(self, transfer_id: int, source: Source) -> None:
        if isinstance(source.origin, Path):
            if self._on_disk is not None:
                raise Violation("it began a file before it had finished the last")
            self._begun[transfer_id] = source.open()
            self._on_disk = transfer_id
        else:
            self._begun[transfer_id] = source.open()

    def _end(self, transfer_id: int) -> None:
        self._begun.pop(transfer_id).close()
        self._held -= self._costs.pop(transfer_id, 0)
        if transfer_id == self._on_disk:
            self._on_disk = None


class IncomingJson:
    """Calls' arguments and the value. They count from their first piece until they are released."""

    def __init__(self, max_json_mb: int) -> None:
        self._max_json_mb = max_json_mb
        self._unclaimed: dict[int, bytearray] = {}
        self._held = 0

    def write(self, transfer_id: object, data: object) -> None:
        if type(transfer_id) is not int:
            raise Violation("a transfer's id is not a whole number")
        piece = _decode_piece(data)
        if transfer_id not in self._unclaimed:
            self._unclaimed[transfer_id] = bytearray()
            self._held += LEAST_COST
        self._unclaimed[transfer_id] += piece
        self._held += len(piece)
        if not self.has_room(0):
            self.release(len(self._unclaimed.pop(transfer_id)) + LEAST_COST)
            raise self._refusal()

    def has_room(self, size: int) -> bool:
        return self._held + size <= (self._max_json_mb << 20) + LEAST_COST

    def reserve(self, size: int) -> None:
        if not self.has_room(size):
            raise self._refusal()
        self._held += size

    def claim(self, member: Any) -> tuple[Any, int]:
        """What a member stands for, which is itself unless it is a handle, and what to release."""
        if not isinstance(member, dict) or "$large" not in member:
            return member, 0
        if member.keys() != {"$large", "id"} or {type(n) for n in member.values()} != {int}:
            raise Violation("a handle is malformed")
        payload = self._unclaimed.pop(member["id"], None)
        if payload is None or len(payload) != member["$large"]:  # the audit log has that size
            raise Violation("a handle does not match the data that was sent for it")
        try:
            return wire.decode_payload(payload), len(payload) + LEAST_COST
        except ValueError:
            raise Violation("the data of a handle is not JSON, or is nested too deep") from None

    def release(self, cost: int) -> None:
        self._held -= cost

    def _refusal(self) -> Refusal:
        return Refusal(
            f"the value, or the arguments of the calls in flight, exceed {self._max_json_mb} "
            "MiB; send less at a time, use a file, or raise the client's max_json_mb"
        )


class IncomingFiles:
    """The files of `out/`, one after another. There can't be more than the scratch folder holds."""

    def __init__(self, scratch_mb: int) -> None:
        self.was_refused = False
        self._scratch_mb = scratch_mb
        self._files: dict[str, io.BytesIO] = {}
        self._size = 0

    def write(self, name: object, data: object) -> None:
        if not isinstance(name, str) or not wire.is_plain_path(name):
            raise Violation("a file's name is not a plain relative path")
        if name in self._files and name != next(reversed(self._files)):
            raise Violation("it sent a file twice")
        piece = _decode_piece(data)
        self._files.setdefault(name, io.BytesIO()).write(piece)
        self._size += len(piece)
        self.was_refused |= (
            self._size > self._scratch_mb << 20
            or len(self._files) > self._scratch_mb * FILES_PER_MB
        )
        if self.was_refused:  # sparse files and hard links can bring an honest executor here
            self._files.clear()
            raise Refusal(
                f"the files in out/ exceed {self._scratch_mb} MiB together; "
                "raise scratch_mb (--scratch-mb)"
            )

    def __iter__(self) -> Iterator[tuple[str, bytes]]:
        return ((name, file.getvalue()) for name, file in self._files.items())


def _decode_piece(data: object) -> bytes:
    try:
        if isinstance(data, str):
            return base64.b64decode(data, validate=True)
    except ValueError:
        pass
    raise Violation("a piece is not base64")
