# Generated from ../_async/resources.py by `make generate-python`. DO NOT EDIT.
"""What outlives a sandbox: snapshots, networks, disks, images and templates."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from typing_extensions import Unpack

from .. import types
from .._codec import encode, listed
from .._errors import BuildError, MayflyConnectionError
from .._local import LocalPath, dockerignore, pack, scratch_file
from .._request import Request, backoff
from .._sync_io import Source, blocking, sleep
from .transport import Frames, Transport, unbroken


class Resource:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def _upload(self, archive: Source) -> str:
        return str((self._transport.call(Request("upload-blob", content=archive)))["id"])


class Snapshots(Resource):
    def get(self, id_or_name: str) -> types.Snapshot:
        return self._transport.fetch(types.Snapshot, Request("get-snapshot", (id_or_name,)))

    def delete(self, id_or_name: str) -> None:
        self._transport.call(Request("delete-snapshot", (id_or_name,)))

    def list(self, *, sandbox_id: str | None = None) -> list[types.Snapshot]:
        return self._transport.pages(types.Snapshot, Request("list-snapshots", query={"sandbox_id": sandbox_id}))


class Networks(Resource):
    def create(self, name: str) -> types.Network:
        return self._transport.fetch(types.Network, Request("create-network", json={"name": name}))

    def get(self, id_or_name: str) -> types.Network:
        return self._transport.fetch(types.Network, Request("get-network", (id_or_name,)))

    def delete(self, id_or_name: str) -> None:
        """It must have no members."""
        self._transport.call(Request("delete-network", (id_or_name,)))

    def list(self) -> list[types.Network]:
        return self._transport.pages(types.Network, Request("list-networks"))


class Disks(Resource):
    """S3 buckets that sandboxes can mount. Root in such a sandbox can read the keys."""

    def create(
        self,
        name: str,
        *,
        bucket: str,
        endpoint: str,
        access_key: str,
        secret_key: str,
        region: str = "",
        use_path_style: bool = False,
    ) -> types.Disk:
        """Registers a bucket, if the server can list it."""
        config = {"bucket": bucket, "endpoint": endpoint, "region": region, "use_path_style": use_path_style}
        body = {"name": name, "config": config, "credentials": {"access_key": access_key, "secret_key": secret_key}}
        return self._transport.fetch(types.Disk, Request("create-disk", json=body))

    def get(self, id_or_name: str) -> types.Disk:
        return self._transport.fetch(types.Disk, Request("get-disk", (id_or_name,)))

    def rotate(self, id_or_name: str, *, access_key: str, secret_key: str) -> types.Disk:
        """Replaces its keys, in the sandboxes that have it too."""
        body = {"credentials": {"access_key": access_key, "secret_key": secret_key}}
        return self._transport.fetch(types.Disk, Request("edit-disk", (id_or_name,), json=body))

    def delete(self, id_or_name: str) -> None:
        """No sandbox may have it. The bucket is left as it is."""
        self._transport.call(Request("delete-disk", (id_or_name,)))

    def list(self) -> list[types.Disk]:
        return self._transport.pages(types.Disk, Request("list-disks"))


class Images(Resource):
    def pull(self, name: str, *, registry_auth: Sequence[types.RegistryAuth] = ()) -> types.Image:
        auth = [encode(types.RegistryAuth, entry) for entry in listed("registry_auth", registry_auth)]
        request = Request("pull-image", json={"name": name, "registry_auth": auth})
        return self._transport.fetch(types.Image, request)

    def load(self, archive: Source) -> types.Image:
        """Loads what `docker save` wrote, not compressed. A string is a local file's name."""
        upload = self._upload(Path(archive) if isinstance(archive, str) else archive)
        return self._transport.fetch(types.Image, Request("pull-image", json={"archive": upload}))

    def delete(self, name: str) -> None:
        self._transport.call(Request("delete-image", query={"name": name}))

    def list(self) -> list[types.Image]:
        return self._transport.pages(types.Image, Request("list-images"))


class Templates(Resource):
    def build(
        self,
        name: str,
        *,
        dockerfile: str | os.PathLike[str] | None = None,
        context: LocalPath | None = None,
        wait: bool = True,
        on_log: Callable[[str], object] | None = None,
        **options: Unpack[types.TemplateOptions],
    ) -> types.Template:
        """Builds a template, and raises BuildError if that fails. Cancelling leaves the build to go on.

        dockerfile is the text, or a Path; by default it is the context's. context is a directory, which is sent
        without what its .dockerignore names, or a tar archive.
        """
        body = encode(types.TemplateOptions, options)
        path = None if dockerfile is None or isinstance(dockerfile, str) else Path(dockerfile)
        if dockerfile is None and context is not None and Path(context, "Dockerfile").is_file():
            path = Path(context, "Dockerfile")
        body |= {"name": name, "dockerfile": path.read_text("utf-8") if path else dockerfile}
        if context is not None:
            body["context"] = self._upload_context(Path(context), path)
        template = self._transport.fetch(types.Template, Request("create-template", json=body))
        return self.wait(template.id, on_log=on_log) if wait else template

    def _upload_context(self, context: Path, dockerfile: Path | None) -> str:
        if not context.is_dir():
            return self._upload(context)
        with scratch_file() as archive:
            blocking(lambda: pack(context, dockerignore(context, dockerfile), archive))
            return self._upload(archive)

    def wait(self, id_or_name: str, *, on_log: Callable[[str], object] | None = None) -> types.Template:
        """Passes on each line of a build's log until it ends, and raises BuildError if it failed."""
        id, passed, failures = (self.get(id_or_name)).id, 0, 0
        while True:
            with self._transport.open(Request("template-logs", (id,), {"follow": True})) as response:
                frames, seen = Frames(response), 0
                try:
                    while not (frame := frames.read()).get("final"):
                        if not frame.get("hb") and (seen := seen + 1) > passed:
                            passed, failures = seen, 0
                            if on_log:
                                on_log(frame.get("line", ""))
                    break
                except MayflyConnectionError:
                    if failures >= self._transport.max_retries:
                        raise
            sleep(backoff(failures))
            failures += 1
        if frame["status"] == "ready":
            return self.get(id)
        error = BuildError(frame.get("error") or "the build failed")
        error.template = self.get(id)
        raise error

    def logs(self, id_or_name: str, *, attempt: int | None = None) -> str:
        """A build's log so far."""
        with self._transport.open(Request("template-logs", (id_or_name,), {"attempt": attempt})) as response:
            with unbroken():
                return b"".join([data for data in response.iter_bytes()]).decode(errors="replace")

    def get(self, id_or_name: str) -> types.Template:
        request = Request("get-template", (id_or_name,), {"include": "dockerfile"})
        return self._transport.fetch(types.Template, request)

    def delete(self, id_or_name: str) -> None:
        """Ends its build too. Sandboxes that were made from it go on."""
        self._transport.call(Request("delete-template", (id_or_name,)))

    def list(self) -> list[types.Template]:
        return self._transport.pages(types.Template, Request("list-templates"))
