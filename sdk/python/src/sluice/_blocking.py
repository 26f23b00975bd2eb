"""The runtime of the blocking client."""

import threading
import time
from collections.abc import Coroutine
from typing import TypeVar, cast

import redis

from ._errors import SluiceError, Unavailable, classify, is_farewell
from ._options import Address, Settings
from ._results import Reply, Words
from ._runtime import Connection, Event, OnFailure, failure_of_call
from ._socket import pack, socket_options, tls_options

Result = TypeVar("Result")


def run(work: Coroutine[None, None, Result]) -> Result:
    """Runs a coroutine that blocks where it would otherwise suspend."""
    try:
        work.send(None)
    except StopIteration as stop:
        return cast("Result", stop.value)
    raise AssertionError("a coroutine of the blocking client has suspended")


class BlockingRuntime:
    def is_current(self) -> bool:
        return True

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        threading.Thread(target=run, args=[work], name="sluice", daemon=True).start()

    def event(self) -> Event:
        return _Event()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def dial(self, address: Address, settings: Settings, on_failure: OnFailure) -> Connection:
        options = socket_options(address, settings)
        socket = (
            redis.SSLConnection(**options, **tls_options(settings.tls)) if settings.tls else redis.Connection(**options)
        )
        socket.socket_connect_timeout, socket.socket_timeout = settings.patience, settings.timeout
        try:
            socket.connect()
        except (redis.RedisError, OSError) as error:
            raise classify(error) from None
        return _Pipeline(socket, on_failure)

    async def stop(self) -> None:
        """The threads end by themselves when they see that their link is closed."""


class _Event:
    def __init__(self) -> None:
        self._event = threading.Event()

    def set(self) -> None:
        self._event.set()

    def is_set(self) -> bool:
        return self._event.is_set()

    async def wait(self) -> None:
        self._event.wait()


class _Call:
    __slots__ = ("answered", "error", "packed", "reply")

    def __init__(self, words: Words) -> None:
        self.packed = pack(words)
        self.answered = False
        self.reply: Reply = None
        self.error: SluiceError | None = None


class _Pipeline:
    """Lets threads share one socket. The thread whose turn it is sends all the calls that are waiting, in one write."""

    def __init__(self, socket: redis.Connection, on_failure: OnFailure) -> None:
        self._socket, self._on_failure = socket, on_failure
        self._turn = threading.Lock()
        self._unwritten: list[_Call] = []
        self._failure: SluiceError | None = None

    async def send(self, words: Words) -> Reply:
        call = _Call(words)
        self._unwritten.append(call)
        with self._turn:
            if not call.answered:
                # Other threads may append meanwhile, so the list is cut and not replaced.
                batch = self._unwritten[:]
                del self._unwritten[: len(batch)]
                self._exchange(batch)
        if call.error:
            raise call.error
        return call.reply

    def close(self) -> None:
        with self._turn:
            self._failure = self._failure or Unavailable("BROKEN", "the connection was closed")
            self._socket.disconnect()

    def _exchange(self, batch: list[_Call]) -> None:
        sent = False
        try:
            if self._failure:
                return
            # No thread reads between calls, so this is where a node that has hung up is noticed.
            if self._socket.can_read():
                raise redis.ConnectionError("the server has sent a reply to no call")
            sent = True
            self._socket.send_packed_command([b"".join([call.packed for call in batch])], check_health=False)
            for call in batch:
                try:
                    call.reply = self._socket.read_response()
                except redis.ResponseError as error:
                    if is_farewell(error):
                        raise
                    call.error = classify(error)
                call.answered = True
        except BaseException as error:
            # After an interrupt, too, the replies that are still due would go to the wrong calls.
            self._failure = classify(error)
            self._socket.disconnect()
            self._on_failure(self, self._failure)
            if not isinstance(error, redis.RedisError | OSError):
                raise
        finally:
            if self._failure:
                for call in batch:
                    if not call.answered:
                        call.error, call.answered = failure_of_call(self._failure, sent=sent), True
