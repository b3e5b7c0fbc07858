"""An account's keys, and what only an operator may do."""

from collections.abc import AsyncGenerator

from typing_extensions import Unpack

from .. import types
from .._codec import encode
from .._request import Request, keyed
from .resources import AsyncResource
from .transport import AsyncTransport


class AsyncKeys(AsyncResource):
    async def create(self, name: str) -> types.NewKey:
        """Only this answer has its secret."""
        return await self._transport.fetch(types.NewKey, Request("create-key", json={"name": name}))

    async def revoke(self, id: str) -> types.Key:
        """Ends its requests in progress too."""
        return await self._transport.fetch(types.Key, Request("revoke-key", (id,)))

    async def list(self) -> list[types.Key]:
        """Newest first, with those that are revoked."""
        return await self._transport.pages(types.Key, Request("list-keys"))


class AsyncAccounts(AsyncResource):
    async def create(self, id: str, **options: Unpack[types.AccountOptions]) -> types.NewAccount:
        """Makes an account and its first key."""
        body = encode(types.AccountOptions, options) | {"id": id}
        return await self._transport.fetch(types.NewAccount, Request("create-account", json=body))

    async def get(self, id: str) -> types.Account:
        return await self._transport.fetch(types.Account, Request("get-any-account", (id,)))

    async def edit(self, id: str, **options: Unpack[types.AccountEdit]) -> types.Account:
        """Changes its role or quotas, or suspends it."""
        body = encode(types.AccountEdit, options)
        return await self._transport.fetch(types.Account, Request("edit-account", (id,), json=body))

    async def top_up(
        self, id: str, amount_microcredits: int, *, note: str | None = None, idempotency_key: str | None = None
    ) -> types.Entry:
        """Adds credit, or takes some back if the amount is negative. Calls with one key add it once."""
        body = {"amount_microcredits": amount_microcredits, "note": note}
        return await self._transport.fetch(types.Entry, keyed("top-up", (id,), body, idempotency_key))

    async def list(self) -> list[types.Account]:
        return await self._transport.pages(types.Account, Request("list-accounts"))


class AsyncAdmin(AsyncResource):
    """These calls need an operator's key."""

    def __init__(self, transport: AsyncTransport) -> None:
        super().__init__(transport)
        self.accounts = AsyncAccounts(transport)

    async def settings(self) -> types.Settings:
        """The server's billing, default quotas, CPU rule and retention."""
        return await self._transport.fetch(types.Settings, Request("get-settings"))

    async def edit_settings(self, **options: Unpack[types.SettingsEdit]) -> types.Settings:
        body = encode(types.SettingsEdit, options)
        return await self._transport.fetch(types.Settings, Request("edit-settings", json=body))

    def audit(self, *, limit: int | None = None) -> AsyncGenerator[types.AuditEvent, None]:
        """Every account's audit log, newest first."""
        return self._transport.feed(types.AuditEvent, Request("list-all-audit"), limit)
