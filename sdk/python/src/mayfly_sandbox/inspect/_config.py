"""What a task asks for, and the template of its Dockerfile."""

import hashlib
import json
import os
import re
from contextlib import suppress
from pathlib import Path

from inspect_ai.util import SandboxEnvironmentConfigType, is_compose_yaml
from pydantic import BaseModel, Field, model_validator
from typing_extensions import Self

from .. import AsyncMayfly, ConflictError, NotFoundError
from .._async_io import blocking
from .._local import Ignore, dockerignore, pack, scratch_file, walk

# Running an eval writes these beside its task, and that must not make a new image.
BY_PRODUCTS = ["logs/*.eval", "**/__pycache__"]
USES_CONTEXT = re.compile(r"^\s*(COPY|ADD)\b|--mount", re.IGNORECASE | re.MULTILINE)


class MayflyConfig(BaseModel, frozen=True, extra="forbid"):
    """Each sample's sandbox. Inspect writes it to the eval's log, envs included."""

    rootfs: str | None = None
    """A built-in image, a template or a container image; base if there is no dockerfile either."""
    dockerfile: str | None = None
    """Its path. Its directory is the build's context."""
    build_args: dict[str, str] = Field(default_factory=dict)
    shape: str | None = None
    disk_mib: int | None = None
    egress: list[str] = Field(default_factory=list)
    """What it may reach: by default nothing, and with ["*"] all that is public."""
    envs: dict[str, str] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    user: str | None = None
    """In place of the image's USER."""
    workdir: str | None = Field(default=None, pattern="^/")
    """In place of the image's WORKDIR. It is made if need be."""

    @model_validator(mode="after")
    def _has_one_image(self) -> Self:
        if self.rootfs and self.dockerfile:
            raise ValueError("give rootfs or dockerfile, not both")
        return self

    def __hash__(self) -> int:
        return hash(json.dumps(self.model_dump(), sort_keys=True))


def resolve(config: SandboxEnvironmentConfigType | None) -> MayflyConfig:
    if config is None or isinstance(config, MayflyConfig):
        return config or MayflyConfig()
    if isinstance(config, str) and not is_compose_yaml(config):
        return MayflyConfig(dockerfile=config)
    given = config if isinstance(config, str) else type(config).__name__
    raise ValueError(f"the mayfly sandbox cannot use {given}; give it a Dockerfile's path or a MayflyConfig")


def template_name(dockerfile: Path, ignored: list[str], config: MayflyConfig) -> str:
    """The same inputs give the same name, wherever they are and whenever they were written."""
    digest = hashlib.sha256(json.dumps([dockerfile.read_text("utf-8"), config.build_args], sort_keys=True).encode())
    for name in walk(dockerfile.parent, Ignore(ignored)):
        path, content = dockerfile.parent / name, hashlib.sha256()
        if path.is_symlink():
            content.update(os.fsencode(path.readlink()))
        elif path.is_file():
            with path.open("rb") as file:
                while data := file.read(1 << 20):
                    content.update(data)
        elif name == "logs":
            continue  # the first eval makes it
        digest.update(json.dumps([name, path.lstat().st_mode, content.hexdigest()]).encode())
    return f"inspect-{digest.hexdigest()[:32]}"


async def build(client: AsyncMayfly, config: MayflyConfig, dockerfile: Path) -> str:
    """Returns the name of a ready template, which is built unless the server has it."""
    if not dockerfile.is_file():
        raise FileNotFoundError(f"there is no Dockerfile at {dockerfile}; for an image, use MayflyConfig(rootfs=...)")
    ignored = ["*"]
    if USES_CONTEXT.search(dockerfile.read_text("utf-8")):
        ignored = BY_PRODUCTS + dockerignore(dockerfile.parent, dockerfile)
    name = await blocking(lambda: template_name(dockerfile, ignored, config))
    try:
        status = (await client.templates.get(name)).status
    except NotFoundError:
        status = None
    if status in (None, "failed"):
        with scratch_file() as context:
            await blocking(lambda: pack(dockerfile.parent, ignored, context))
            with suppress(ConflictError):  # another eval has just begun the same build
                await client.templates.build(
                    name,
                    dockerfile=dockerfile,
                    context=context,
                    build_args=config.build_args,
                    shape=config.shape,
                    replace=status is not None,
                    evictable=True,
                )
    return (await client.templates.wait(name)).name
