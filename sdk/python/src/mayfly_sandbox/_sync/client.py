# Generated from ../_async/client.py by `make generate-python`. DO NOT EDIT.
"""The client."""

import json
import ssl
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from typing_extensions import Self, Unpack

from .. import types
from .._codec import decode, encode, listed
from .._endpoint import Endpoint
from .._request import Request, keyed
from .._scopes import LEASE_MINUTES, Scope, Scopes, sets_timeout
from .._sync_io import finish
from .resources import Images, Networks, Snapshots, Templates
from .sandbox import Sandbox
from .transport import Frames, Transport

DEFAULT_SHAPE = "s-1vcpu-1gb"


def _batch(operation: str, programs: Iterable[types.Program], options: Mapping[str, Any]) -> Request:
    encoded = [encode(types.Program, program) for program in listed("programs", programs)]
    return Request(operation, json=encode(types.JudgeOptions, options) | {"programs": encoded}, queued=True)


class Mayfly:
    """A client of one server, which many threads or tasks may share.

    url and api_key default to MAYFLY_URL and MAYFLY_API_KEY. With neither, it uses the local daemon's socket.
    on_wait is told why a call is waiting: for a first-use build, say, or to be tried again.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        max_retries: int = 4,
        on_wait: Callable[[str], object] | None = None,
        ssl_context: ssl.SSLContext | None = None,
    ) -> None:
        endpoint = Endpoint(url, api_key, ssl_context)
        self._transport = Transport(endpoint, max_retries, on_wait)
        self._scopes = Scopes(endpoint, max_retries)
        self.snapshots = Snapshots(self._transport)
        self.templates = Templates(self._transport)
        self.images = Images(self._transport)
        self.networks = Networks(self._transport)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections. It destroys nothing."""
        self._scopes.transport.close()
        self._transport.close()

    def _sandbox(self, request: Request) -> Sandbox:
        info = self._transport.fetch(types.SandboxInfo, request)
        return Sandbox(self._transport, self._scopes, info, found=request.method == "GET")

    @contextmanager
    def sandbox(
        self, *, idempotency_key: str | None = None, **options: Unpack[types.CreateOptions]
    ) -> Iterator[Sandbox]:
        """A sandbox for one block, which destroys it and its forks unless they are kept.

        Unless you give a timeout they are leased: if this process is killed, they go within 10 minutes.
        """
        if leased := not sets_timeout(options):
            options["timeout_minutes"] = LEASE_MINUTES
        scope = Scope()
        sandbox = self.create(idempotency_key=idempotency_key, **options)
        try:
            self._scopes.add(scope, [sandbox.id], leased)
            yield sandbox
        finally:
            finish(lambda: self._scopes.close(scope))

    def create(self, *, idempotency_key: str | None = None, **options: Unpack[types.CreateOptions]) -> Sandbox:
        """A sandbox that is ready for commands, and lasts until it is destroyed."""
        body = encode(types.CreateOptions, options)
        if "snapshot_id" not in body:
            body.setdefault("shape", DEFAULT_SHAPE)
        if "networks" in body:
            body["networks"] = [{"id": network} for network in body["networks"]]
        return self._sandbox(keyed("create-sandbox", (), body, idempotency_key))

    def get(self, id: str) -> Sandbox:
        """A sandbox, live or ended."""
        return self._sandbox(Request("get-sandbox", (id,)))

    def get_by_ip(self, ip: str) -> Sandbox:
        return self._sandbox(Request("find-sandbox", (ip,)))

    def score(self, programs: Iterable[types.Program], **options: Unpack[types.JudgeOptions]) -> list[types.Verdict]:
        """Runs up to 1,000 programs against their tests, and returns their verdicts in the same order."""
        verdicts = [verdict for verdict in self.score_stream(programs, **options)]
        return sorted(verdicts, key=lambda verdict: verdict.index)

    def score_stream(
        self, programs: Iterable[types.Program], **options: Unpack[types.JudgeOptions]
    ) -> Generator[types.Verdict, None, None]:
        """Gives verdicts as they are reached. Closing it withdraws what is left."""
        request = _batch("judge", programs, options)
        if not (request.json and request.json["programs"]):
            return
        with self._transport.open(request) as response:
            frames = Frames(response)
            while not (frame := frames.read()).get("done"):
                if "verdict" in frame:
                    yield decode(types.Verdict, frame["verdict"])
            frames.drain()

    def prepare_judge(self, **options: Unpack[types.JudgeOptions]) -> types.JudgeStart:
        """Makes ahead of time what such a batch would run on, and describes it."""
        return self._transport.fetch(types.JudgeStart, _batch("prepare-judge", [], options))

    def debug_program(self, program: types.Program, **options: Unpack[types.JudgeOptions]) -> types.DebugSandbox:
        """Creates a sandbox that holds one program, to run by hand. You must destroy it."""
        return self._transport.fetch(types.DebugSandbox, _batch("debug-program", [program], options))

    def health(self) -> None:
        """Raises unless the server is up."""
        self._transport.call(Request("health"))

    def readiness(self) -> types.Readiness:
        """Whether a sandbox could be created now, and if not, why."""
        return self._transport.fetch(types.Readiness, Request("ready"))

    def whoami(self) -> types.Whoami:
        return self._transport.fetch(types.Whoami, Request("whoami"))

    def system(self) -> types.SystemInfo:
        return self._transport.fetch(types.SystemInfo, Request("system"))

    def disk_usage(self) -> types.DiskUsage:
        return self._transport.fetch(types.DiskUsage, Request("disk-usage"))

    def verify(self) -> types.Verification:
        """Has the server read every snapshot and image, which may take minutes."""
        return self._transport.fetch(types.Verification, Request("verify"))

    def shapes(self) -> list[types.Shape]:
        return self._transport.pages(types.Shape, Request("list-shapes"))

    def rootfs(self) -> types.RootfsCatalog:
        return self._transport.fetch(types.RootfsCatalog, Request("list-rootfs"))

    def presets(self) -> types.Presets:
        """The operator's egress presets, and default rules."""
        return self._transport.fetch(types.Presets, Request("list-egress-presets"))

    def list(
        self,
        *,
        status: types.Status | Sequence[types.Status] | None = None,
        name: str | None = None,
        labels: Mapping[str, str] | None = None,
        limit: int | None = None,
    ) -> list[Sandbox]:
        """Sandboxes, newest first. Ended ones are among them, unless status says otherwise."""
        # A filter that fell away would select every sandbox, and the caller may be about to destroy them.
        if name == "" or (status is not None and not status) or None in (labels or {}).values():
            raise ValueError("a name, a status or a label to list by is empty; give it a value, or leave it out")
        query = {
            "status": status if isinstance(status, str | None) else ",".join(status),
            "name": name,
            "labels": json.dumps(dict(labels)) if labels else None,
        }
        found = self._transport.pages(types.SandboxInfo, Request("list-sandboxes", query=query), limit)
        return [Sandbox(self._transport, self._scopes, info, found=True) for info in found]
