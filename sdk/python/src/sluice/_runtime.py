"""What differs between the blocking client and the asyncio one.

All other logic is written once, as coroutines. Under the blocking runtime nothing
that they await ever suspends them, so they run to their end without an event loop.
"""

import math
from collections.abc import Awaitable, Callable, Coroutine
from typing import Protocol

from ._errors import SluiceError, Unavailable
from ._options import Address, Settings
from ._results import Reply, Words

# Time limits are counted in ticks of this many seconds, and not read from a clock.
# If this process is paused or busy the ticks come late, so the server is not blamed.
TICK = 0.015


def ticks_in(seconds: float) -> int:
    return math.ceil(seconds / TICK)


class Connection(Protocol):
    """Carries calls to one node. It never reconnects and never sends a call twice."""

    def send(self, words: Words) -> Awaitable[Reply]: ...

    def close(self) -> None:
        """Closes the connection once the calls in flight are answered."""


OnFailure = Callable[[Connection, SluiceError], None]


class Event(Protocol):
    def set(self) -> None: ...

    def is_set(self) -> bool: ...

    async def wait(self) -> object: ...


class Runtime(Protocol):
    def is_current(self) -> bool:
        """Tells whether the caller may use this runtime, which it may not from another event loop."""

    def spawn(self, work: Coroutine[None, None, None]) -> None: ...

    def event(self) -> Event: ...

    async def sleep(self, seconds: float) -> None: ...

    async def dial(self, address: Address, settings: Settings, on_failure: OnFailure) -> Connection: ...

    async def stop(self) -> None:
        """Ends what was spawned, if that does not end by itself."""


def failure_of_call(failure: SluiceError, *, sent: bool) -> SluiceError:
    """Returns the error of a call whose connection has failed. Each needs its own, since it gets a traceback."""
    if isinstance(failure, Unavailable):
        return Unavailable(failure.code if sent else "UNSENT", failure.cause)
    return SluiceError(*failure.args)
