"""The tickets of reservations that were decided without the server."""

import dataclasses
import hashlib
import threading
import time
from collections.abc import Mapping, Sequence

from ._fallback import ID_LIFETIME, Recent
from ._policies import Policies
from ._results import Reservation, Words

_PREFIX = "local:"

Subjects = Sequence[tuple[str, str]]
"""Pairs of a subject and its policy."""


def is_local(ticket: str) -> bool:
    return ticket.startswith(_PREFIX)


def _ticket_for(request: Words) -> str:
    """A request has an ID, so only a repeat of it gets the same ticket."""
    return _PREFIX + hashlib.sha256(ascii(request).encode()).hexdigest()


@dataclasses.dataclass
class _Issued:
    reservation: Reservation
    issued_at: float
    payers: Subjects
    estimate: dict[str, int]
    settled: bool = False


class LocalTickets:
    def __init__(self, policies: Policies) -> None:
        self._policies = policies
        self._lock = threading.Lock()
        self._issued: Recent[_Issued] = Recent()

    def issue(
        self, request: Words, reservation: Reservation, subjects: Subjects, costs: Mapping[str, int] | None
    ) -> None:
        """Gives an admitted reservation its ticket."""
        payers = [
            (subject, policy)
            for subject, policy in subjects
            if self._policies.note_if_unlearnt(subject, policy, 1, costs)
            or self._policies.failure_mode(subject, policy, "local") == "local"
        ]
        reservation.ticket = _ticket_for(request)
        self._issued.set(reservation.ticket, _Issued(reservation, time.monotonic(), payers, dict(costs or {})))

    def recall(self, request: Words) -> Reservation | None:
        """Recognises a repeat of a request. The server cannot, because the estimate is reported as part of a sum."""
        issued = None if self._issued.is_empty() else self._issued.get(_ticket_for(request))
        if issued and time.monotonic() < issued.issued_at + ID_LIFETIME:
            return dataclasses.replace(issued.reservation, costs={})
        return None

    def settle(self, ticket: str, actual: Mapping[str, int] | None) -> bool:
        """Corrects the estimate, and tells whether the ticket was open."""
        with self._lock:
            if not (issued := self._issued.get(ticket)) or issued.settled:
                return False
            issued.settled = True
        for subject, policy in issued.payers:
            self._policies.settle(subject, policy, issued.estimate, actual)
        return True
