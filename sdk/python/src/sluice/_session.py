"""A client's state in one process: its link, what it remembers, and what it has yet to tell the server."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from ._errors import SluiceError, Unavailable
from ._fallback import MAX_KEYS, Claim, Fallback
from ._link import Link
from ._options import Settings
from ._policies import Policies
from ._results import Decision, Reply, Words
from ._runtime import Runtime

logger = logging.getLogger("sluice")

UPKEEP_INTERVAL = 1.0
# A denial with a longer wait is repeated for this long. It is also how late a reset or a grant can show.
DENIAL_LIFETIME = 0.1
MAX_DENIALS = 4096


class Session:
    def __init__(self, settings: Settings, new_runtime: Callable[[], Runtime]) -> None:
        self._settings, self._new_runtime = settings, new_runtime
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._closed = False
        self._degraded_calls = 0
        self.fallback = Fallback()
        self.policies = Policies(self.fallback)
        self.denials: dict[Words, tuple[float, Decision]] = {}
        self._settlements: set[Words] = set()

    def link(self) -> Link:
        """Returns the link, which is opened by the first call in each event loop."""
        if (link := self._link) and link.runtime.is_current():
            return link
        with self._lock:
            if self._closed:
                raise SluiceError("the client is closed")
            if not self._link or not self._link.runtime.is_current():
                self._link = Link(self._new_runtime(), self._settings, self.policies.refresh)
                self._link.runtime.spawn(self._keep_up(self._link))
            return self._link

    def recall_denial(self, words: Words) -> Decision | None:
        until, denial = self.denials.get(words, (0, None))
        return dataclasses.replace(denial, source="memory") if denial is not None and time.monotonic() < until else None

    def remember_denial(self, words: Words, denial: Decision) -> None:
        if denial.wait > DENIAL_LIFETIME:
            if len(self.denials) >= MAX_DENIALS:
                self.denials.clear()
            self.denials[words] = (time.monotonic() + DENIAL_LIFETIME, denial)

    def note_outage(self, outage: Unavailable) -> None:
        self._degraded_calls += 1
        if self._degraded_calls == 1:
            logger.warning("deciding without the server: %s", outage)

    async def report(self, claims: Iterable[Claim]) -> None:
        """Tells the server what was admitted without it, or it would hand the same tokens out again."""
        with suppress(Unavailable):  # The call that follows will find the outage.
            for claim in claims:
                await self._report(claim.account)

    async def change(self, words: Words) -> Reply:
        """Makes a repeatable call that may lift a denial."""
        try:
            return await self.link().call(words, True)
        finally:
            self.denials.clear()

    async def settle_eventually(self, words: Words) -> None:
        """Sends a settlement now, and again in the background if an outage or a cancellation prevents that."""
        if len(self._settlements) < MAX_KEYS:
            self._settlements.add(words)
        try:
            await self.change(words)
        except Unavailable:
            return
        except SluiceError:
            self._settlements.discard(words)
            raise
        self._settlements.discard(words)

    async def close(self) -> None:
        link = self._link
        if link and link.runtime.is_current() and not link.closed:
            await self._catch_up(link)
            link.close()
            await link.runtime.stop()
        self._closed = True

    async def _report(self, account: str) -> None:
        link = self.link()
        while link.connection and (report := self.fallback.due_report(account)):
            try:
                await link.call(report, True)
            except Unavailable:
                raise
            except SluiceError as error:
                logger.warning("the server refused a report of what was admitted without it: %s", error)
            self.fallback.confirm(account, report)

    async def _catch_up(self, link: Link) -> None:
        for account in list(self.fallback.debts):
            with suppress(SluiceError):
                await self._report(account)
        for words in list(self._settlements):
            with suppress(SluiceError):
                if link.connection:
                    await self.settle_eventually(words)

    async def _keep_up(self, link: Link) -> None:
        while link is self._link and not link.closed:
            degraded_before = self._degraded_calls
            await link.runtime.sleep(UPKEEP_INTERVAL)
            self.denials.clear()
            if not (connection := link.connection):
                continue
            if degraded_before and degraded_before == self._degraded_calls:
                logger.info("the server answers again, after %d degraded calls", degraded_before)
                self._degraded_calls = 0
            await self._catch_up(link)
            with suppress(SluiceError):  # The next round tries again.
                await self.policies.refresh(connection)
                await link.follow_cluster()
        # If another event loop has taken the client over, nothing else would close this link.
        link.close()
