"""Requests in flight: numbers them, keeps within the broker's window, and routes the answers."""

import _thread

from .channel import Waiter, channel, frame, holding

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_UNANSWERED = 64
_REQUEST = b'{"jsonrpc":"2.0","id":%d,"method":"%b","params":%b}'

_ids = iter(range(2, 1 << 53))
_lock = _thread.RLock()
_queued: "dict[int, tuple[bytes, Callable[[Any], None]]]" = {}
_unanswered: "dict[int, Callable[[Any], None]]" = {}


def call(method: bytes, params: bytes) -> "Any":
    """Block until the answer comes, and return the whole message."""
    waiter = Waiter()
    call_id = start(method, params, waiter.deliver)
    try:
        channel.wait(waiter)
    finally:
        abandon(call_id)
    return waiter.message


def start(method: bytes, params: bytes, on_answer: "Callable[[Any], None]") -> int:
    """Send or queue a call. `on_answer` runs on whichever thread reads the answer."""
    call_id = next(_ids)
    _queued[call_id] = frame(_REQUEST % (call_id, method, params)), on_answer
    _send_queued()
    return call_id


def abandon(call_id: int) -> None:
    """Drop a call that is still queued. One that was sent keeps its place until it is answered."""
    if call_id in _queued:
        holding(_lock, _queued.pop, call_id, None, wait=True)


def _send_queued() -> None:
    while _queued and holding(_lock, _admit_next, wait=True):
        channel.flush()


def _admit_next() -> bool:
    call_id = next(iter(_queued), 0)
    if len(_unanswered) >= MAX_UNANSWERED or call_id not in _queued:
        return False
    # No function is called here, so no signal handler can part these steps.
    request, _unanswered[call_id] = _queued[call_id]
    del _queued[call_id]
    channel.outgoing += (request,)
    return True


def _route(message: "Any") -> None:
    on_answer = _unanswered.get(message["id"])
    if on_answer is not None:
        on_answer(message)
        del _unanswered[message["id"]]
    _send_queued()


channel.on_message = _route
