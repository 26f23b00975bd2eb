"""The two clients."""

import asyncio
import functools
import os
import time
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Concatenate, ParamSpec, Self, TypeVar, Unpack

from ._asyncio import AsyncioRuntime
from ._blocking import BlockingRuntime, run
from ._calls import Calls
from ._errors import Denied
from ._options import ClientOptions, FailureMode, Settings, parse_address
from ._results import Reservation
from ._tickets import Subjects


def _settings(addresses: str | Sequence[str], options: ClientOptions) -> Settings:
    if unknown := options.keys() - ClientOptions.__optional_keys__:
        raise TypeError(f"a client has no option {min(unknown)!r}")
    listed = addresses.split(",") if isinstance(addresses, str) else addresses
    return Settings([parse_address(address) for address in listed], **options)


class AsyncClient(Calls):
    """A client for asyncio. It connects at its first call, and serves one event loop at a time.

    `addresses` has the HOST:PORT of a lone node, or of some nodes of a cluster.
    """

    def __init__(self, addresses: str | Sequence[str], **options: Unpack[ClientOptions]) -> None:
        super().__init__(_settings(addresses, options), AsyncioRuntime)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @asynccontextmanager
    async def reservation(
        self,
        subjects: Subjects,
        *,
        costs: Mapping[str, int] | None = None,
        ttl: float | None = None,
        id: str | None = None,
        on_failure: FailureMode | None = None,
    ) -> AsyncIterator[Reservation]:
        """Reserves for a block, and settles its `costs` however the block ends. Raises Denied in place of the block."""
        reservation = await self.reserve(subjects, costs=costs, ttl=ttl, id=id, on_failure=on_failure)
        if not reservation.allowed:
            raise Denied(reservation)
        try:
            if reservation.wait:
                await asyncio.sleep(reservation.wait)
            yield reservation
        finally:
            await self._finish(reservation, subjects)


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _blocking(
    method: Callable[Concatenate[Calls, Arguments], Coroutine[None, None, Result]],
) -> Callable[Concatenate["Client", Arguments], Result]:
    @functools.wraps(method)
    def call(client: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return run(method(client._calls, *args, **kwargs))

    return call


class Client:
    """A blocking client, which threads may share. It connects at its first call, and again after a fork.

    `addresses` has the HOST:PORT of a lone node, or of some nodes of a cluster.
    """

    def __init__(self, addresses: str | Sequence[str], **options: Unpack[ClientOptions]) -> None:
        self._settings = _settings(addresses, options)
        self._start()
        _clients.add(self)

    def _start(self) -> None:
        self._calls = Calls(self._settings, BlockingRuntime)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    take = _blocking(Calls.take)
    peek = _blocking(Calls.peek)
    wait = _blocking(Calls.wait)
    take_all = _blocking(Calls.take_all)
    check = _blocking(Calls.check)
    peek_policy = _blocking(Calls.peek_policy)
    reserve = _blocking(Calls.reserve)
    settle = _blocking(Calls.settle)
    usage = _blocking(Calls.usage)
    assign = _blocking(Calls.assign)
    assignments = _blocking(Calls.assignments)
    grant = _blocking(Calls.grant)
    block = _blocking(Calls.block)
    close = _blocking(Calls.close)

    @contextmanager
    def reservation(
        self,
        subjects: Subjects,
        *,
        costs: Mapping[str, int] | None = None,
        ttl: float | None = None,
        id: str | None = None,
        on_failure: FailureMode | None = None,
    ) -> Iterator[Reservation]:
        """Reserves for a block, and settles its `costs` however the block ends. Raises Denied in place of the block."""
        reservation = self.reserve(subjects, costs=costs, ttl=ttl, id=id, on_failure=on_failure)
        if not reservation.allowed:
            raise Denied(reservation)
        try:
            if reservation.wait:
                time.sleep(reservation.wait)
            yield reservation
        finally:
            run(self._calls._finish(reservation, subjects))


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _restart_clients() -> None:
    """A child process must not use its parent's socket or locks, nor report its parent's usage."""
    for client in _clients:
        client._start()


if os.name == "posix":
    os.register_at_fork(after_in_child=_restart_clients)
