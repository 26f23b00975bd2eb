"""A client's state in one process: its link, what it remembers, and what it has yet to tell the server."""

import dataclasses
import logging
import math
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from ._errors import SluiceError, Unavailable
from ._fallback import ID_LIFETIME, MAX_KEYS, REPEAT_WINDOW, Claim, Fallback, Recent, account_of
from ._link import Link
from ._options import Settings
from ._policies import Policies
from ._results import Decision, Reply, Words
from ._runtime import Runtime
from ._tickets import LocalTickets

logger = logging.getLogger("sluice")

UPKEEP_INTERVAL = 1.0
# A denial with a longer wait is repeated for this long. It is also how late a reset or a grant can show.
DENIAL_LIFETIME = 0.1
MAX_DENIALS = 4096


def _name_of_call(words: Words) -> str:
    return account_of("call", repr(words))


class Session:
    def __init__(self, settings: Settings, new_runtime: Callable[[], Runtime]) -> None:
        self._settings, self._new_runtime = settings, new_runtime
        self._lock = threading.Lock()
        self._link: Link | None = None
        self._closed = False
        self._degraded_calls = 0
        self.fallback = Fallback(settings.share)
        self.policies = Policies(self.fallback)
        self.local_tickets = LocalTickets(self.policies)
        self.denials: dict[Words, tuple[float, Decision]] = {}
        # The calls with IDs that were admitted in an outage.
        self._admissions: Recent[tuple[float, Decision]] = Recent()
        # Calls that are safe to repeat and still await the server, each with the time until which it is worth sending.
        self._postponed: dict[Words, float] = {}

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

    def recall(self, words: Words, id: str | None) -> Decision | None:
        """Returns an earlier decision that also answers this call."""
        return self._recall_admission(words) if id else self._recall_denial(words)

    def _recall_denial(self, words: Words) -> Decision | None:
        until, denial = self.denials.get(words, (0, None))
        return dataclasses.replace(denial, source="memory") if denial is not None and time.monotonic() < until else None

    def remember_denial(self, words: Words, denial: Decision) -> None:
        if denial.wait > DENIAL_LIFETIME:
            if len(self.denials) >= MAX_DENIALS:
                self.denials.clear()
            self.denials[words] = (time.monotonic() + DENIAL_LIFETIME, denial)

    def _recall_admission(self, words: Words) -> Decision | None:
        """Recognises a repeat of a call that was admitted in an outage. The server cannot, as reports are sums."""
        known = None if self._admissions.is_empty() else self._admissions.get(_name_of_call(words))
        return dataclasses.replace(known[1]) if known and time.monotonic() < known[0] else None

    def remember_admission(self, words: Words, admission: Decision) -> None:
        """Keeps the local decision on a call with an ID. If it may have run, it is repeated in place of a report."""
        now = time.monotonic()
        self._admissions.set(_name_of_call(words), (now + ID_LIFETIME, admission))
        if admission.outage and admission.outage.may_have_run:
            self._postpone(words, now + min(REPEAT_WINDOW, admission.reset))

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

    async def send_eventually(self, words: Words, until: float = math.inf) -> None:
        """Sends a repeatable call now, and again in the background if an outage or a cancellation prevents that."""
        self._postpone(words, until)
        try:
            if time.monotonic() < until:
                await self.change(words)
        except Unavailable:
            return
        except SluiceError:
            self._postponed.pop(words, None)
            raise
        self._postponed.pop(words, None)

    async def close(self) -> None:
        link = self._link
        if link and link.runtime.is_current() and not link.closed:
            await self._catch_up(link)
            link.close()
            await link.runtime.stop()
        self._closed = True

    def _postpone(self, words: Words, until: float) -> None:
        if len(self._postponed) < MAX_KEYS:
            self._postponed[words] = until

    async def _report(self, account: str) -> None:
        link = self.link()
        while link.connection and (report := self.fallback.due_report(account)):
            try:
                await link.call(report, True)
            except Unavailable as outage:
                if outage.may_have_run:
                    self.fallback.limit_repeats(account, report)
                raise
            except SluiceError as error:
                logger.warning("the server refused a report of what was admitted without it: %s", error)
            self.fallback.confirm(account, report)

    async def _catch_up(self, link: Link) -> None:
        for account in list(self.fallback.debts):
            with suppress(SluiceError):
                await self._report(account)
        for words, until in self._postponed.copy().items():
            with suppress(SluiceError):
                if link.connection:
                    await self.send_eventually(words, until)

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
