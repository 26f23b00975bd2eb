"""The way to the server: one connection, which is replaced when it fails.

Any node of a cluster takes any call, so there is no slot map. The addresses that the
user gave are never dropped, since behind a load balancer no others are within reach.
"""

import itertools
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ._errors import SluiceError, Unavailable
from ._options import Address, Settings, parse_address
from ._results import Reply, Words
from ._runtime import TICK, Connection, Event, Runtime, failure_of_call, ticks_in

MAX_ATTEMPTS = 3
# A load balancer may pick a node that is down, so calls wait for so many dials of an address.
QUICK_DIALS = 8
QUICK_DIAL_PAUSE = 0.001
MAX_DIAL_PAUSE = 1.0
# A node whose disk hangs still answers reads. This write's key is gone a millisecond later.
PROBE = ("RL.ADJUST", "sluice:probe", "1000000/ms", "1")


@dataclass
class _View:
    """A cluster as one node sees it. A lone node's view is empty."""

    node_id: str = ""
    leaderless: bool = False
    members: dict[Address, str] = field(default_factory=dict)
    leader: Address | None = None
    """A node that leads, if this one does not."""


async def _survey(connection: Connection) -> _View:
    try:
        info = str(await connection.send(("CLUSTER", "INFO")))
    except SluiceError as error:
        if "cluster support disabled" in str(error):
            return _View()
        raise
    view, leads = _View(leaderless="cluster_state:ok" not in info), False
    for line in str(await connection.send(("CLUSTER", "NODES"))).splitlines():
        node_id, addresses, flags, _, _, _, _, _, *slots = line.split()
        if "myself" in flags:
            view.node_id, leads = node_id, bool(slots)
        with suppress(ValueError):  # A member has no address until it has been heard from.
            address = parse_address(addresses.partition("@")[0])
            view.members[address] = node_id
            if slots:
                view.leader = address
    if leads or view.leaderless:
        view.leader = None
    return view


@dataclass
class _Search:
    """The dialling of all addresses, until one leads to a node that can decide."""

    after_silence: bool
    released: Event
    """Calls wait for this. If it is set and there is no connection, the breaker is open and they fail at once."""
    hopeful: set[Address]
    """The addresses that are still worth waiting for."""


class Link:
    def __init__(self, runtime: Runtime, settings: Settings, prepare: Callable[[Connection], Awaitable[None]]) -> None:
        self.runtime, self._settings, self._prepare = runtime, settings, prepare
        self.connection: Connection | None = None
        self.closed = False
        self._lock = threading.RLock()
        self._view = _View()
        self._members: dict[Address, str] = {}
        self._tried_leader: Address | None = None
        self._error: SluiceError = Unavailable("UNSENT", "no connection has opened yet")
        self._search: _Search | None = None
        self._start_search(grace=settings.patience)

    async def call(self, words: Words, repeatable: bool) -> Reply:
        """Makes a call. One that may have run is sent again only if it is `repeatable`."""
        attempts = 0
        # Once an attempt may have run, so may the call, whatever becomes of the later attempts.
        unanswered: Unavailable | None = None
        while True:
            if not (connection := self.connection or await self._await_connection()):
                raise unanswered or failure_of_call(self._error, sent=False)
            try:
                return await connection.send(words)
            except Unavailable as outage:
                attempts += 1
                if outage.may_have_run:
                    unanswered = outage
                if outage.code in ("TRYAGAIN", "UNKNOWN"):
                    self._note_leaderless(connection)
                safe = outage.code in ("UNSENT", "TRYAGAIN") or (repeatable and outage.code in ("BROKEN", "UNKNOWN"))
                if not safe or attempts == MAX_ATTEMPTS:
                    raise unanswered or outage from None
            await self.runtime.sleep(TICK)

    async def follow_cluster(self) -> None:
        """Learns of changes to the members, and moves to a new leader, which saves each call a hop."""
        connection = self.connection
        if not connection or not self._view.node_id:
            return
        view = await _survey(connection)
        with self._lock:
            if connection is self.connection:
                self._learn(view)
        if view.leaderless:
            self._note_leaderless(connection)
        elif view.leader and view.leader != self._tried_leader:
            self._tried_leader = view.leader
            self._offer(*await self._connect(view.leader, after_silence=False), preferred=True)

    def close(self) -> None:
        with self._lock:
            self.closed, self._error = True, SluiceError("the client is closed")
            connection, self.connection = self.connection, None
            self._end_search()
        if connection:
            connection.close()

    async def _await_connection(self) -> Connection | None:
        with self._lock:
            search = self._search
        if search:
            await search.released.wait()
        return self.connection

    def _lose(self, connection: Connection, failure: SluiceError) -> None:
        with self._lock:
            if connection is not self.connection:
                return
            self.connection, self._error = None, failure
            silent = isinstance(failure, Unavailable) and failure.code == "SILENT"
            # A lone node that is silent has had its time, and there is no other to wait for.
            grace = 0 if silent and not self._members else self._settings.timeout
            self._start_search(grace, after_silence=silent)

    def _note_leaderless(self, connection: Connection) -> None:
        with self._lock:
            if connection is self.connection and self._view.node_id:
                self._view.leaderless = True
                if not self._search:
                    self._start_search(grace=0)

    def _start_search(self, grace: float, after_silence: bool = False) -> None:
        addresses = {*self._settings.addresses, *self._members}
        earlier, self._search = self._search, _Search(after_silence, self.runtime.event(), set(addresses))
        search = self._search
        if earlier:
            earlier.released.set()
        self.runtime.spawn(self._release_after(search, grace))
        for address in addresses:
            self.runtime.spawn(self._keep_dialling(search, address))

    def _end_search(self) -> None:
        if self._search:
            self._search.released.set()
        self._search = None

    async def _release_after(self, search: _Search, grace: float) -> None:
        for _ in range(ticks_in(grace)):
            if search.released.is_set() or not search.hopeful:
                break
            await self.runtime.sleep(TICK)
        search.released.set()

    async def _keep_dialling(self, search: _Search, address: Address) -> None:
        pause = QUICK_DIAL_PAUSE
        for dials in itertools.count(1):
            if search is not self._search:
                return
            try:
                self._offer(*await self._connect(address, search.after_silence))
            except SluiceError as error:
                self._note_failed_dial(address, error)
            if dials >= QUICK_DIALS:
                search.hopeful.discard(address)
                pause = min(2 * pause, MAX_DIAL_PAUSE)
            await self.runtime.sleep(pause)

    def _note_failed_dial(self, address: Address, error: SluiceError) -> None:
        # A mistake, such as a wrong password, must not hide behind another node's outage.
        hides_mistake = isinstance(error, Unavailable) and not isinstance(self._error, Unavailable)
        if address in self._settings.addresses and not hides_mistake and not self.closed:
            self._error = error

    async def _connect(self, address: Address, after_silence: bool) -> tuple[Connection, _View]:
        connection = await self.runtime.dial(address, self._settings, self._lose)
        try:
            await connection.send(("CLIENT", "FAREWELL"))
            view = await _survey(connection)
            if address not in self._settings.addresses and view.node_id != self._members.get(address):
                raise Unavailable("UNSENT", "another server has the address of a member of the cluster")
            if not view.node_id and len(set(self._settings.addresses)) > 1:
                raise SluiceError("several addresses are given, but one is a lone node's")
            if after_silence:
                with suppress(SluiceError):  # Any reply will do. With none, the next call fails.
                    await connection.send(PROBE)
            await self._prepare(connection)
        except SluiceError:
            connection.close()
            raise
        return connection, view

    def _offer(self, connection: Connection, view: _View, preferred: bool = False) -> None:
        """Adopts a connection if it is better than the present one, and closes the other."""
        spare: Connection | None = connection
        with self._lock:
            better = not self.connection or (not view.leaderless and (self._view.leaderless or preferred))
            if better and not self.closed:
                spare, self.connection = self.connection, connection
                if self._search:
                    self._search.released.set()
                self._learn(view)
        if spare:
            spare.close()

    def _learn(self, view: _View) -> None:
        self._view = view
        if view.leaderless:
            # A node that is cut off may name further members, but has no say beyond that.
            self._members = view.members | self._members
        else:
            self._members = view.members
            self._end_search()
