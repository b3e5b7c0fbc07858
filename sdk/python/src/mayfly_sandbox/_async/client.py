"""The client."""

import copy
import json
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import IO, Any

from typing_extensions import Self, Unpack

from .. import types
from .._async_io import finish
from .._codec import Moment, decode, encode, listed, period
from .._endpoint import Endpoint
from .._errors import api_error
from .._local import LocalPath
from .._request import Request, keyed
from .._scopes import LEASE_MINUTES, Scope, Scopes, sets_timeout
from .accounts import AsyncAdmin, AsyncKeys
from .resources import AsyncDisks, AsyncImages, AsyncNetworks, AsyncSnapshots, AsyncTemplates
from .sandbox import AsyncSandbox
from .transport import AsyncFrames, AsyncTransport

DEFAULT_SHAPE = "s-1vcpu-1gb"


def _batch(operation: str, programs: Iterable[types.Program], options: Mapping[str, Any]) -> Request:
    encoded = [encode(types.Program, program) for program in listed("programs", programs)]
    return Request(operation, json=encode(types.JudgeOptions, options) | {"programs": encoded}, queued=True)


class AsyncMayfly:
    """A client of one server, which many threads or tasks may share.

    url and api_key default to MAYFLY_URL and MAYFLY_API_KEY. With neither, it uses the local daemon's socket.
    account, by default MAYFLY_ACCOUNT, is one that an operator acts for.
    on_wait is told why a call is waiting: for a first-use build, say, or to be tried again.
    max_retries is how often a call is tried again, where that is safe. ssl_context is for a private CA, say.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        account: str | None = None,
        max_retries: int = 4,
        on_wait: Callable[[str], object] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        endpoint = Endpoint(url, api_key, ssl_context)
        if account is None:
            account = os.environ.get("MAYFLY_ACCOUNT") or None
        self._use(endpoint if account is None else endpoint.acting_for(account), max_retries, on_wait)

    def _use(self, endpoint: Endpoint, max_retries: int, on_wait: Callable[[str], object] | None) -> None:
        self._transport = AsyncTransport(endpoint, max_retries, on_wait)
        self._scopes = Scopes(endpoint, max_retries)
        self.snapshots = AsyncSnapshots(self._transport)
        self.templates = AsyncTemplates(self._transport)
        self.images = AsyncImages(self._transport)
        self.networks = AsyncNetworks(self._transport)
        self.disks = AsyncDisks(self._transport)
        self.keys = AsyncKeys(self._transport)
        self.admin = AsyncAdmin(self._transport)

    def as_account(self, account: str) -> Self:
        """A client through which an operator acts for another account. It has connections of its own to close."""
        other, transport = copy.copy(self), self._transport
        other._use(transport.endpoint.acting_for(account), transport.max_retries, transport.on_wait)
        return other

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Closes its connections. It destroys nothing."""
        self._scopes.transport.close()
        await self._transport.aclose()

    async def _sandbox(self, request: Request) -> AsyncSandbox:
        info = await self._transport.fetch(types.SandboxInfo, request)
        return AsyncSandbox(self._transport, self._scopes, info, found=request.method == "GET")

    @asynccontextmanager
    async def sandbox(
        self, *, idempotency_key: str | None = None, **options: Unpack[types.CreateOptions]
    ) -> AsyncIterator[AsyncSandbox]:
        """A sandbox for one block, which destroys it and its forks unless they are kept.

        Unless you give a timeout they are leased: if this process is killed, they go within 10 minutes.
        """
        if leased := not sets_timeout(options):
            options["timeout_minutes"] = LEASE_MINUTES
        scope = Scope()
        sandbox = await self.create(idempotency_key=idempotency_key, **options)
        try:
            self._scopes.add(scope, [sandbox.id], leased)
            yield sandbox
        finally:
            await finish(lambda: self._scopes.close(scope))

    async def create(
        self, *, idempotency_key: str | None = None, **options: Unpack[types.CreateOptions]
    ) -> AsyncSandbox:
        """A sandbox that is ready for commands, and lasts until it is destroyed."""
        body = encode(types.CreateOptions, options)
        if "snapshot_id" not in body:
            body.setdefault("shape", DEFAULT_SHAPE)
        if "networks" in body:
            body["networks"] = [{"id": network} for network in body["networks"]]
        return await self._sandbox(keyed("create-sandbox", (), body, idempotency_key))

    async def get(self, id: str) -> AsyncSandbox:
        """A sandbox, live or ended."""
        return await self._sandbox(Request("get-sandbox", (id,)))

    async def get_by_ip(self, ip: str) -> AsyncSandbox:
        return await self._sandbox(Request("find-sandbox", (ip,)))

    async def score(
        self,
        programs: Iterable[types.Program],
        *,
        on_cost: Callable[[int], object] | None = None,
        **options: Unpack[types.JudgeOptions],
    ) -> list[types.Verdict]:
        """Runs up to 1,000 programs against their tests, and returns their verdicts in the same order.

        If billing is on, on_cost is told the microcredits that the batch was charged.
        """
        verdicts = [verdict async for verdict in self.score_stream(programs, on_cost=on_cost, **options)]
        return sorted(verdicts, key=lambda verdict: verdict.index)

    async def score_stream(
        self,
        programs: Iterable[types.Program],
        *,
        on_cost: Callable[[int], object] | None = None,
        **options: Unpack[types.JudgeOptions],
    ) -> AsyncGenerator[types.Verdict, None]:
        """Gives verdicts as they are reached. Closing it withdraws what is left."""
        request = _batch("judge", programs, options)
        if not (request.json and request.json["programs"]):
            return
        async with self._transport.open(request) as response:
            frames = AsyncFrames(response)
            while not (frame := await frames.read()).get("done") and "stopped" not in frame:
                if "verdict" in frame:
                    yield decode(types.Verdict, frame["verdict"])
            await frames.drain()
        if on_cost and "cost_microcredits" in frame:
            on_cost(frame["cost_microcredits"])
        if "stopped" in frame:
            raise api_error(frame["stopped"], None, frames.headers.get("X-Request-Id"))

    async def prepare_judge(self, **options: Unpack[types.JudgeOptions]) -> types.JudgeStart:
        """Makes ahead of time what such a batch would run on, and describes it."""
        return await self._transport.fetch(types.JudgeStart, _batch("prepare-judge", [], options))

    async def debug_program(self, program: types.Program, **options: Unpack[types.JudgeOptions]) -> types.DebugSandbox:
        """Creates a sandbox that holds one program, to run by hand. You must destroy it."""
        return await self._transport.fetch(types.DebugSandbox, _batch("debug-program", [program], options))

    async def health(self) -> None:
        """Raises unless the server is up."""
        await self._transport.call(Request("health"))

    async def readiness(self) -> types.Readiness:
        """Whether a sandbox could be created now, and if not, why."""
        return await self._transport.fetch(types.Readiness, Request("ready"))

    async def whoami(self) -> types.Whoami:
        return await self._transport.fetch(types.Whoami, Request("whoami"))

    async def account(self) -> types.Account:
        """The caller's: its quotas, their use, and its balance."""
        return await self._transport.fetch(types.Account, Request("get-account"))

    def audit(self, *, limit: int | None = None) -> AsyncGenerator[types.AuditEvent, None]:
        """What has been done to the account, newest first."""
        return self._transport.feed(types.AuditEvent, Request("list-audit"), limit)

    async def prices(self) -> types.Prices:
        return await self._transport.fetch(types.Prices, Request("get-prices"))

    async def usage(
        self, *, from_: Moment | None = None, to: Moment | None = None, bucket: types.Bucket | None = None
    ) -> types.UsageReport:
        """Running time and cost, by default for each of the last 30 days."""
        query = period(from_, to) | {"bucket": bucket}
        return await self._transport.fetch(types.UsageReport, Request("get-usage", query=query))

    def ledger(self, *, sandbox_id: str | None = None, limit: int | None = None) -> AsyncGenerator[types.Entry, None]:
        """Charges and top-ups, newest first."""
        return self._transport.feed(types.Entry, Request("list-ledger", query={"sandbox_id": sandbox_id}), limit)

    async def export_ledger(
        self, local: LocalPath | IO[bytes], *, from_: Moment | None = None, to: Moment | None = None
    ) -> None:
        """Saves the ledger as CSV: to an open file, or to a path, which is replaced only once all has come."""
        await self._transport.save(Request("export-ledger", query=period(from_, to)), local)

    async def metrics(self, *, from_: Moment | None = None, to: Moment | None = None) -> types.Metrics:
        """Sums up the account's sandboxes, by default over the last day."""
        return await self._transport.fetch(types.Metrics, Request("get-metrics", query=period(from_, to)))

    async def metrics_series(
        self, *, from_: Moment | None = None, to: Moment | None = None, bucket: types.Bucket | None = None
    ) -> types.MetricsSeries:
        """Counts the account's sandboxes by the hour or the day."""
        query = period(from_, to) | {"bucket": bucket}
        return await self._transport.fetch(types.MetricsSeries, Request("metrics-timeseries", query=query))

    async def system(self) -> types.SystemInfo:
        return await self._transport.fetch(types.SystemInfo, Request("system"))

    async def disk_usage(self) -> types.DiskUsage:
        return await self._transport.fetch(types.DiskUsage, Request("disk-usage"))

    async def verify(self) -> types.Verification:
        """Has the server read every snapshot and image, which may take minutes."""
        return await self._transport.fetch(types.Verification, Request("verify"))

    async def shapes(self) -> list[types.Shape]:
        return await self._transport.pages(types.Shape, Request("list-shapes"))

    async def rootfs(self) -> types.RootfsCatalog:
        return await self._transport.fetch(types.RootfsCatalog, Request("list-rootfs"))

    async def presets(self) -> types.Presets:
        """The operator's egress presets, and default rules."""
        return await self._transport.fetch(types.Presets, Request("list-egress-presets"))

    async def list(
        self,
        *,
        status: types.Status | Sequence[types.Status] | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        before: str | None = None,
        limit: int | None = None,
    ) -> list[AsyncSandbox]:
        """Sandboxes, newest first, or those older than the id before. Ended ones count, unless status says not."""
        # A filter that fell away would select every sandbox, and the caller may be about to destroy them.
        if "" in (name, before) or (status is not None and not status) or None in (labels or {}).values():
            raise ValueError("a name, an id, a status or a label to list by is empty; give it a value, or leave it out")
        query = {
            "status": status if isinstance(status, str | None) else ",".join(status),
            "name": name,
            "before": before,
            "labels": json.dumps(dict(labels)) if labels else None,
        }
        found = await self._transport.pages(types.SandboxInfo, Request("list-sandboxes", query=query), limit)
        return [AsyncSandbox(self._transport, self._scopes, info, found=True) for info in found]
