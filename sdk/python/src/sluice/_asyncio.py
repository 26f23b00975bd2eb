"""The runtime of the asyncio client."""

import asyncio
from collections import deque
from collections.abc import Coroutine

import redis
import redis.asyncio

from ._errors import SluiceError, Unavailable, classify, is_farewell
from ._options import Address, Settings
from ._results import Reply, Words
from ._runtime import TICK, Connection, Event, OnFailure, failure_of_call, ticks_in
from ._socket import pack, socket_options, tls_options


class AsyncioRuntime:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        # The loop keeps only weak references to its tasks.
        self._tasks: set[asyncio.Task[None]] = set()

    def is_current(self) -> bool:
        return asyncio.get_running_loop() is self._loop

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def event(self) -> Event:
        return asyncio.Event()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def dial(self, address: Address, settings: Settings, on_failure: OnFailure) -> Connection:
        options = socket_options(address, settings)
        socket = (
            redis.asyncio.SSLConnection(**options, **tls_options(settings.tls))
            if settings.tls
            else redis.asyncio.Connection(**options)
        )
        try:
            async with asyncio.timeout(settings.patience):
                await socket.connect()
        except TimeoutError:
            raise Unavailable("UNSENT", f"{address.host}:{address.port} does not answer") from None
        except (redis.RedisError, OSError) as error:
            raise classify(error) from None
        connection = _Pipeline(socket, settings.timeout, on_failure)
        self.spawn(connection.serve())
        return connection

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class _Pipeline:
    """Sends the calls of one turn of the event loop in one write."""

    def __init__(self, socket: redis.asyncio.Connection, timeout: float, on_failure: OnFailure) -> None:
        self._socket, self._timeout, self._on_failure = socket, timeout, on_failure
        self._loop = asyncio.get_running_loop()
        self._unwritten: list[bytes] = []
        self._has_unwritten = asyncio.Event()
        self._unanswered: deque[asyncio.Future[Reply]] = deque()
        self._quiet_ticks = 0
        self._watching = self._closing = False
        self._failure: SluiceError | None = None
        self._failed = asyncio.Event()

    def send(self, words: Words) -> asyncio.Future[Reply]:
        if self._failure:
            raise failure_of_call(self._failure, sent=False)
        self._unwritten.append(pack(words))
        self._has_unwritten.set()
        reply: asyncio.Future[Reply] = self._loop.create_future()
        self._unanswered.append(reply)
        if not self._watching:
            self._watching = True
            self._loop.call_later(TICK, self._watch)
        return reply

    def close(self) -> None:
        self._closing = True
        if not self._unanswered:
            self._fail(Unavailable("BROKEN", "the connection was closed"))

    async def serve(self) -> None:
        tasks = [asyncio.create_task(self._write()), asyncio.create_task(self._read())]
        try:
            await self._failed.wait()
        finally:
            self._closing = True
            self._fail(Unavailable("BROKEN", "the connection was closed"))
            for task in tasks:
                task.cancel()
            await self._socket.disconnect(nowait=True)

    async def _write(self) -> None:
        try:
            while await self._has_unwritten.wait() and not self._failure:
                self._has_unwritten.clear()
                batch, self._unwritten = self._unwritten, []
                await self._socket.send_packed_command(b"".join(batch), check_health=False)
        except Exception as error:
            self._fail(classify(error))

    async def _read(self) -> None:
        try:
            while True:
                try:
                    reply = await self._socket.read_response(disconnect_on_error=False)
                except redis.ResponseError as error:
                    if is_farewell(error):
                        raise
                    if not (call := self._unanswered.popleft()).cancelled():
                        call.set_exception(classify(error))
                else:
                    if not (call := self._unanswered.popleft()).cancelled():
                        call.set_result(reply)
                self._quiet_ticks = 0
        except Exception as error:
            self._fail(classify(error))

    def _watch(self) -> None:
        """Fails the connection if calls await replies and none comes. A long queue that moves is no outage."""
        if not self._unanswered:
            self._watching = False
            if self._closing:
                self.close()
        elif self._quiet_ticks >= ticks_in(self._timeout):
            self._fail(classify(redis.TimeoutError()))
        else:
            self._quiet_ticks += 1
            self._loop.call_later(TICK, self._watch)

    def _fail(self, failure: SluiceError) -> None:
        if self._failure:
            return
        self._failure = failure
        self._failed.set()
        if not self._closing:
            self._on_failure(self, failure)
        written = len(self._unanswered) - len(self._unwritten)
        for place, call in enumerate(self._unanswered):
            if not call.cancelled():
                call.set_exception(failure_of_call(failure, sent=place < written))
        self._unanswered.clear()
