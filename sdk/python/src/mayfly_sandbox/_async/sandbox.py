"""One sandbox."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, overload

from typing_extensions import Self, Unpack

from .. import types
from .._async_io import Source, blocking, finish
from .._codec import decode, encode, listed, millis
from .._errors import MayflyError, command_error
from .._output import ExecResult
from .._request import Request, keyed
from .._scopes import LEASE_MINUTES, Scopes, sets_timeout
from .commands import AsyncStream, Command, argv, run, start
from .connection import AsyncConnection, upgrade
from .files import AsyncFiles
from .processes import AsyncProcess, AsyncProcesses
from .transport import AsyncTransport


def _launch(command: Command, env: Mapping[str, str] | None, cwd: str | None, user: str | None) -> dict[str, Any]:
    return argv(command) | {"env": dict(env or {}), "cwd": cwd, "user": user}


class AsyncSandbox:
    """A microVM. As a context manager, it is destroyed at the end of the block."""

    def __init__(self, transport: AsyncTransport, scopes: Scopes, info: types.SandboxInfo, found: bool = False) -> None:
        self.id = info.id
        self.info = info
        """As it was last seen."""
        self.files = AsyncFiles(transport, info.id)
        self.processes = AsyncProcesses(transport, info.id)
        self._transport, self._scopes, self._ids, self._kept = transport, scopes, (info.id,), False
        self._found = found  # so another client may have made it

    def __repr__(self) -> str:
        return f"<Sandbox {self.id} {self.info.status}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if not self._kept:
            await self.destroy()

    async def _call(self, operation: str, body: dict[str, Any] | None = None) -> Any:
        return await self._transport.call(Request(operation, self._ids, json=body))

    def _saw(self, data: dict[str, Any]) -> None:
        self.info = decode(types.SandboxInfo, data)

    # Commands

    async def exec(
        self,
        command: Command,
        *,
        stdin: Source | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        timeout: float | None = None,
        check: bool = False,
    ) -> ExecResult:
        """Runs a list as a program and its arguments, or a string in /bin/sh. Cancelling kills it.

        So does its timeout, which is an hour by default. A failure is a result, or with check a CommandError.
        """
        body = _launch(command, env, cwd, user) | {"timeout_ms": millis("timeout", timeout)}
        result = await run(self._transport, self.id, body, stdin)
        if check and not result.ok:
            raise command_error(command if isinstance(command, str) else " ".join(map(str, command)), result)
        return result

    def stream(
        self,
        command: Command,
        *,
        stdin: Source | None = None,
        keep_stdin: bool = False,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        timeout: float | None = None,
    ) -> AbstractAsyncContextManager[AsyncStream]:
        """Runs a command as exec does, but gives its output as it comes, with no limit. Leaving the block kills it."""
        body = _launch(command, env, cwd, user) | {"timeout_ms": millis("timeout", timeout)}
        return start(self._transport, self.id, body, stdin, keep_stdin)

    async def spawn(
        self,
        command: Command,
        *,
        env: Mapping[str, str] | None = None,
        cwd: str | None = None,
        user: str | None = None,
        pty: bool | tuple[int, int] = False,
    ) -> AsyncProcess:
        """Starts a background task. pty gives it a terminal, of 24 by 80 or of (rows, cols)."""
        body = _launch(command, env, cwd, user)
        if pty:
            body["pty"] = {} if isinstance(pty, bool) else {"rows": pty[0], "cols": pty[1]}
        return AsyncProcess(self._transport, self.id, await self._call("start-process", body))

    async def run_code(self, code: str, *, timeout: float | None = None) -> types.CodeResult:
        """Runs Python as a notebook's cell would. An exception is in the result. Cancelling interrupts it."""
        body = {"code": code, "timeout_ms": millis("timeout", timeout)}
        return decode(types.CodeResult, await self._call("run-code", body))

    async def interrupt_code(self) -> bool:
        """Raises KeyboardInterrupt in the running code, and says whether there was any."""
        return bool((await self._call("interrupt-code"))["was_running"])

    async def reset_code(self) -> None:
        """Kills the interpreter. The next call has a new one."""
        await self._call("reset-code")

    # State

    async def refresh(self) -> types.SandboxInfo:
        self._saw(await self._call("get-sandbox"))
        return self.info

    async def edit(self, **options: Unpack[types.EditOptions]) -> None:
        """Changes its labels, lifetime or ingress. Setting or disabling its timeout ends its lease."""
        body = encode(types.EditOptions, options)
        if sets_timeout(body) or body.get("disable_timeout"):
            self._saw(await blocking(lambda: self._scopes.end_lease(self.id, body)))
        else:
            self._saw(await self._call("edit-sandbox", body))

    async def keep(self) -> Self:
        """Has it outlive its block: until it is destroyed, or until a timeout that you gave it."""
        if (member := self._scopes.member(self.id)) and member.leased:
            await self.edit(disable_timeout=True)
        elif not member and self._found and self.info.timeout_minutes == LEASE_MINUTES:
            raise MayflyError(
                f"sandbox {self.id} may be on another client's lease, which keep() cannot end; "
                "once that client has gone, use edit(disable_timeout=True)"
            )
        self._scopes.remove(self.id)
        self._kept = True
        return self

    async def destroy(self) -> None:
        """Ends it, even if this call is cancelled. It is no error if it has ended already."""
        await finish(lambda: self._saw(self._scopes.destroy(self.id)))

    async def pause(self) -> None:
        """Returns once its memory, processes and disk are stored."""
        self._saw(await self._call("pause-sandbox"))

    async def resume(self, *, cold_boot: bool = False, last_durable: bool = False, host_id: str = "") -> None:
        """Returns once it is ready for commands.

        cold_boot starts it from its disk, without its memory. last_durable goes back to its last state that reached
        the server's bucket. host_id is for operators.
        """
        body = {"cold_boot": cold_boot, "last_durable": last_durable, "host_id": host_id}
        self._saw(await self._call("resume-sandbox", body))

    @overload
    async def fork(self, *, idempotency_key: str | None = None, **options: Unpack[types.ForkOptions]) -> Self: ...

    @overload
    async def fork(
        self, count: int, *, idempotency_key: str | None = None, **options: Unpack[types.ForkOptions]
    ) -> list[Self]: ...

    async def fork(
        self, count: int | None = None, *, idempotency_key: str | None = None, **options: Unpack[types.ForkOptions]
    ) -> Self | list[Self]:
        """Returns a copy, with its processes running, or with a count a list of them. They share its scope."""
        if count is not None and count < 1:
            raise ValueError("count must be at least 1")
        body, member = encode(types.ForkOptions, options), self._scopes.member(self.id)
        leased = member is not None and member.leased and not sets_timeout(body)
        data = await self._transport.call(keyed("fork-sandbox", self._ids, body | {"count": count}, idempotency_key))
        copies = [type(self)(self._transport, self._scopes, decode(types.SandboxInfo, c)) for c in data["children"]]
        if member:
            self._scopes.add(member.scope, [copy.id for copy in copies], leased)
        return copies[0] if count is None else copies

    async def snapshot(self, name: str | None = None, *, type: Literal["full", "disk"] = "full") -> types.Snapshot:
        """Saves its state. The snapshot lasts until it is deleted."""
        return decode(types.Snapshot, await self._call("create-snapshot", {"name": name, "type": type}))

    async def rollback(self, snapshot: str | types.Snapshot, *, cold_boot: bool = False) -> None:
        """Puts a snapshot's state in its place, and leaves it running. A string is the snapshot's id or name."""
        id = snapshot if isinstance(snapshot, str) else snapshot.id
        self._saw(await self._call("rollback-sandbox", {"snapshot_id": id, "cold_boot": cold_boot}))

    async def resize(self, *, disk_mib: int) -> None:
        """Grows its disk, to a multiple of 10240 MiB."""
        self._saw(await self._call("resize-sandbox", {"disk_mib": disk_mib}))

    async def logs(self) -> types.Logs:
        """Its console, its monitor's errors and its cause of death."""
        return decode(types.Logs, await self._call("sandbox-logs"))

    # History and load

    def timeline(self, *, limit: int | None = None) -> AsyncGenerator[types.Event, None]:
        """Its statuses, commands, transfers and denied connections, newest first."""
        return self._transport.feed(types.Event, Request("sandbox-timeline", self._ids), limit)

    async def fork_tree(self) -> types.ForkTree:
        """Its ancestors, and all that was forked from them."""
        return decode(types.ForkTree, await self._call("fork-tree"))

    async def metrics(self) -> types.SandboxMetrics:
        """Its use of CPU and memory now. It must be running."""
        return decode(types.SandboxMetrics, await self._call("sandbox-metrics"))

    async def metrics_series(self) -> types.LoadSeries:
        """Its use of CPU and memory over the last hour."""
        return decode(types.LoadSeries, await self._call("sandbox-timeseries"))

    # Access token

    async def create_token(self) -> types.NewAccessToken:
        """Makes the token that works as an API key for this sandbox alone. Only this answer has it."""
        return decode(types.NewAccessToken, await self._call("create-token"))

    async def rotate_token(self) -> types.NewAccessToken:
        return decode(types.NewAccessToken, await self._call("rotate-token"))

    async def token(self) -> types.AccessToken:
        """Says whether it has an access token."""
        return decode(types.AccessToken, await self._call("get-token"))

    async def revoke_token(self) -> None:
        """Ends its access token, and the requests that use it. It is no error if there is none."""
        await self._call("revoke-token")

    # Disks

    async def attach_disk(self, disk: str, mount_path: str, *, sub_path: str = "") -> types.DiskAttached:
        """A mount that fails raises nothing: see mount_status. The same call then tries again."""
        body = {"disk_id": disk, "mount_path": mount_path, "sub_path": sub_path}
        return decode(types.DiskAttached, await self._call("attach-disk", body))

    async def detach_disk(self, disk: str, mount_path: str | None = None) -> None:
        """Writes out its open files first. mount_path is needed if it is at several."""
        await self._transport.call(Request("detach-disk", (self.id, disk), query={"mount_path": mount_path}))

    async def disks(self) -> list[types.AttachedDisk]:
        return await self._transport.pages(types.AttachedDisk, Request("list-attached-disks", self._ids))

    # Network

    async def egress(self) -> list[str]:
        """Its egress rules. With none, it may reach any public address."""
        return list((await self._call("get-egress"))["egress"])

    async def set_egress(self, rules: Sequence[str]) -> None:
        """Replaces its rules. ["@none"] allows nothing; [] is the server's default, which usually allows all."""
        await self._call("set-egress", {"egress": listed("rules", rules)})
        await self.refresh()

    async def egress_log(self) -> types.EgressLog:
        return decode(types.EgressLog, await self._call("get-egress-log"))

    async def clear_egress_log(self) -> None:
        await self._call("clear-egress-log")

    async def bandwidth(self) -> types.Bandwidth:
        return decode(types.Bandwidth, await self._call("get-bandwidth"))

    async def recharge(self, add_bytes: int) -> types.Bandwidth:
        """Adds to its bandwidth quota."""
        return decode(types.Bandwidth, await self._call("recharge-bandwidth", {"add_bytes": add_bytes}))

    async def url(self, port: int, *, expires_in_seconds: int | None = None) -> types.URL:
        """The URL of a port, with a new token if it requires one. It needs ingress_enabled."""
        return decode(types.URL, await self._call("make-url", {"port": port, "expires_in_seconds": expires_in_seconds}))

    async def attach_network(self, network: str) -> None:
        await self._call("attach-network", {"id": network})
        await self.refresh()

    async def detach_network(self, network: str) -> None:
        await self._transport.call(Request("detach-network", (self.id, network)))
        await self.refresh()

    async def add_ssh_keys(self, keys: Sequence[str]) -> int:
        """Adds public keys, and returns how many it has."""
        return int((await self._call("add-ssh-keys", {"keys": listed("keys", keys)}))["count"])

    def connect(self, port: int) -> AbstractAsyncContextManager[AsyncConnection]:
        """Connects to a port, even one on its loopback, whatever its egress rules and ingress."""
        return upgrade(self._transport, "tunnel", self.id, str(port))

    def connect_ssh(self) -> AbstractAsyncContextManager[AsyncConnection]:
        """Connects to the SSH server that every sandbox has."""
        return upgrade(self._transport, "ssh", self.id)
