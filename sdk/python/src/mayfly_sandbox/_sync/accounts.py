# Generated from ../_async/accounts.py by `make generate-python`. DO NOT EDIT.
"""An account's keys, and what only an operator may do."""

from collections.abc import Generator

from typing_extensions import Unpack

from .. import types
from .._codec import encode
from .._request import Request, keyed
from .resources import Resource
from .transport import Transport


class Keys(Resource):
    def create(self, name: str) -> types.NewKey:
        """Only this answer has its secret."""
        return self._transport.fetch(types.NewKey, Request("create-key", json={"name": name}))

    def revoke(self, id: str) -> types.Key:
        """Ends its requests in progress too."""
        return self._transport.fetch(types.Key, Request("revoke-key", (id,)))

    def list(self) -> list[types.Key]:
        """Newest first, with those that are revoked."""
        return self._transport.pages(types.Key, Request("list-keys"))


class Accounts(Resource):
    def create(self, id: str, **options: Unpack[types.AccountOptions]) -> types.NewAccount:
        """Makes an account and its first key."""
        body = encode(types.AccountOptions, options) | {"id": id}
        return self._transport.fetch(types.NewAccount, Request("create-account", json=body))

    def get(self, id: str) -> types.Account:
        return self._transport.fetch(types.Account, Request("get-any-account", (id,)))

    def edit(self, id: str, **options: Unpack[types.AccountEdit]) -> types.Account:
        """Changes its role or quotas, or suspends it."""
        body = encode(types.AccountEdit, options)
        return self._transport.fetch(types.Account, Request("edit-account", (id,), json=body))

    def top_up(
        self, id: str, amount_microcredits: int, *, note: str | None = None, idempotency_key: str | None = None
    ) -> types.Entry:
        """Adds credit, or takes some back if the amount is negative. Calls with one key add it once."""
        body = {"amount_microcredits": amount_microcredits, "note": note}
        return self._transport.fetch(types.Entry, keyed("top-up", (id,), body, idempotency_key))

    def list(self) -> list[types.Account]:
        return self._transport.pages(types.Account, Request("list-accounts"))


class Admin(Resource):
    """These calls need an operator's key."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self.accounts = Accounts(transport)

    def settings(self) -> types.Settings:
        """The server's billing, default quotas, CPU rule and retention."""
        return self._transport.fetch(types.Settings, Request("get-settings"))

    def edit_settings(self, **options: Unpack[types.SettingsEdit]) -> types.Settings:
        body = encode(types.SettingsEdit, options)
        return self._transport.fetch(types.Settings, Request("edit-settings", json=body))

    def audit(self, *, limit: int | None = None) -> Generator[types.AuditEvent, None, None]:
        """Every account's audit log, newest first."""
        return self._transport.feed(types.AuditEvent, Request("list-all-audit"), limit)
