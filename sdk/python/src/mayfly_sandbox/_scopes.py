"""Sandboxes that last for a block. This is all done on threads, so that a busy or cancelled task cannot stop it."""

import logging
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from ._endpoint import Endpoint
from ._errors import ConflictError, MayflyError, NotFoundError
from ._request import Request
from ._sync.transport import Transport

LEASE_MINUTES = 10
RENEW_SECONDS = 60.0

log = logging.getLogger("mayfly_sandbox")


def sets_timeout(options: Mapping[str, Any]) -> bool:
    """Whether the user's own timeout takes the place of a lease."""
    return any(options.get(name) is not None for name in ("timeout_minutes", "timeout_seconds"))


@dataclass(eq=False)
class Scope:
    open: bool = True
    joined: set[str] = field(default_factory=set)


@dataclass
class Member:
    scope: Scope
    leased: bool
    # Held across a request, so that a renewal cannot land after a change of lifetime and undo it.
    changing: threading.Lock = field(default_factory=threading.Lock)


class Scopes:
    """One client's. It goes by id, so every handle of a sandbox behaves alike."""

    def __init__(self, endpoint: Endpoint, max_retries: int) -> None:
        self.transport = Transport(endpoint, max_retries)
        self._members: dict[str, Member] = {}
        self._changed = threading.Condition()
        self._renewer: threading.Thread | None = None

    def member(self, id: str) -> Member | None:
        return self._members.get(id)

    def add(self, scope: Scope, ids: Collection[str], leased: bool) -> None:
        with self._changed:
            if not scope.open:
                return  # a fork that outlasted its block is left to expire
            # A repeated key gives forks that have joined already, and may have left.
            self._members |= {id: Member(scope, leased) for id in ids if id not in scope.joined}
            scope.joined.update(ids)
            if not (self._renewer and self._renewer.is_alive()):
                self._renewer = threading.Thread(target=self._renew, name="mayfly-leases", daemon=True)
                self._renewer.start()

    def remove(self, id: str) -> None:
        with self._changed:
            self._members.pop(id, None)
            self._changed.notify()

    def end_lease(self, id: str, edit: dict[str, Any]) -> Any:
        """Makes an edit that sets the sandbox's lifetime, which is then left alone."""
        member = self.member(id) or Member(Scope(), leased=False)
        with member.changing:
            info = self.transport.call(Request("edit-sandbox", (id,), json=edit, idempotent=True))
            member.leased = False
        return info

    def destroy(self, id: str) -> Any:
        info = self.transport.call(Request("destroy-sandbox", (id,), idempotent=True))
        self.remove(id)
        return info

    def close(self, scope: Scope) -> None:
        """A failure is only logged: it must not hide the block's own result, and those sandboxes expire."""
        with self._changed:
            scope.open = False
            ids = [id for id, member in self._members.items() if member.scope is scope]
            for id in ids:
                self.remove(id)
        for id in reversed(ids):
            try:
                self.destroy(id)
            except MayflyError as error:
                log.warning("sandbox %s was not destroyed, and is left to expire: %s", id, error)
                if isinstance(error, ConnectionError):
                    break

    def _renew(self) -> None:
        while True:
            with self._changed:
                if self._changed.wait_for(lambda: not self._members, RENEW_SECONDS):
                    self._renewer = None
                    return
                members = list(self._members.items())
            for id, member in members:
                self._renew_one(id, member)

    def _renew_one(self, id: str, member: Member) -> None:
        lease = {"timeout_minutes": LEASE_MINUTES}
        with member.changing:
            try:
                if member.leased and self.member(id):
                    self.transport.call(Request("edit-sandbox", (id,), json=lease, timeout=30))
            except (ConflictError, NotFoundError):
                pass  # it has ended
            except MayflyError as error:
                log.warning("the lease of sandbox %s was not renewed: %s", id, error)
