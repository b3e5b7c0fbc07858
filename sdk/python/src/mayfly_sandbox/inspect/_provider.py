"""The provider, and the lives of its sandboxes."""

import os
import shlex
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    sandboxenv,
)

from .. import AsyncMayfly, AsyncSandbox, ConflictError, NoCapacityError, OverQuotaError, types
from ._config import MayflyConfig, build, resolve
from ._shell import Shell

LABELS = {"mayfly.inspect": "true"}
LIVE: list[types.Status] = ["creating", "running", "pausing", "paused", "resuming", "forking", "error"]
CAPACITY_WAIT_SECONDS = 600

# Inspect runs one eval at a time in a process.
_templates: dict[MayflyConfig, str] = {}
_environments: set["MayflySandboxEnvironment"] = set()


@sandboxenv(name="mayfly")
class MayflySandboxEnvironment(SandboxEnvironment):
    """A microVM for one sample."""

    def __init__(self, sandbox: AsyncSandbox, config: MayflyConfig, scope: AsyncExitStack) -> None:
        super().__init__()
        self.sandbox = sandbox
        """For what Inspect's interface lacks, such as set_egress and fork."""
        self._config, self._scope = config, scope
        self._shell = Shell(sandbox, config.user, config.workdir)

    @classmethod
    def config_files(cls) -> list[str]:
        # A compose file is found only to be refused: to ignore it would run the task on the wrong image.
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> MayflyConfig:
        return MayflyConfig(**config)

    @classmethod
    def default_concurrency(cls) -> int:
        return 2 * (os.cpu_count() or 1)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        wanted = resolve(config)
        async with AsyncMayfly() as client:
            await client.whoami()  # so that a wrong URL or key fails once, and not for each sample
            if wanted.dockerfile:
                _templates[wanted] = await build(client, wanted, Path(wanted.dockerfile).absolute())

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        wanted = resolve(config)
        if wanted.dockerfile and wanted not in _templates:
            await cls.task_init(task_name, config)
        names = {"mayfly.inspect.task": task_name, "mayfly.inspect.sample": metadata.get("__sample_id__", "")}
        options: types.CreateOptions = {
            "rootfs": _templates.get(wanted, wanted.rootfs),
            "shape": wanted.shape,
            "disk_mib": wanted.disk_mib,
            "egress": wanted.egress or ["@none"],
            "envs": wanted.envs,
            "labels": wanted.labels | LABELS | {key: str(name)[:200] for key, name in names.items()},
        }
        async with AsyncExitStack() as scope:
            client = await scope.enter_async_context(AsyncMayfly())
            deadline = anyio.current_time() + CAPACITY_WAIT_SECONDS
            while True:
                try:
                    sandbox = await scope.enter_async_context(client.sandbox(**options))
                    break
                except (NoCapacityError, OverQuotaError) as error:  # other samples may end
                    if anyio.current_time() > deadline:
                        raise
                    await anyio.sleep(error.retry_after or 0)
            if wanted.workdir:
                await sandbox.files.mkdir(wanted.workdir, user=wanted.user)
            environment = cls(sandbox, wanted, scope.pop_all())
        _environments.add(environment)
        return {"default": environment}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._close()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        wanted = resolve(config)
        _templates.pop(wanted, None)
        for environment in [each for each in _environments if each._config == wanted]:
            try:
                if not cleanup:
                    kept = (await environment.sandbox.keep()).id
                    print(f"Kept {kept}: `mayfly sandbox shell {kept}`, then `inspect sandbox cleanup mayfly`")
            except ConflictError:
                pass  # it has ended
            finally:
                await environment._close()

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncMayfly() as client:
            found = [each for each in await client.list(status=LIVE, labels=LABELS) if id in (None, each.id)]
            if id and not found:
                raise ValueError(f"{id} is not a live sandbox of Inspect's; see `mayfly sandbox ls`")
            for sandbox in found:
                await sandbox.destroy()
                print(f"Destroyed {sandbox.id}")

    async def _close(self) -> None:
        _environments.discard(self)
        await self._scope.aclose()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        return await self._shell.exec(cmd, input, cwd, env, user, timeout)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        await self._shell.write(file, contents, user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        data = await self._shell.read(file, user)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        if (status := (await self.sandbox.refresh()).status) != "running":
            raise ConnectionError(f"sandbox {self.sandbox.id} is {status}")
        command = ["mayfly", "sandbox", "shell", self.sandbox.id]
        for flag, value in [("--user", user or self._config.user), ("--cwd", self._config.workdir)]:
            command += [flag, value] if value else []
        return SandboxConnection(type="mayfly", command=shlex.join(command), container=self.sandbox.id)
