import io
import os
import tarfile

import pytest
from mayfly_sandbox import BuildError, DiskFullError, InvalidError, Mayfly, NotFoundError
from support import cut, refuse

BUSYBOX = "registry.test/busybox:1"


@pytest.mark.parametrize(("ignore", "sent"), [(".dockerignore", "a"), ("Dockerfile.dockerignore", "b")])
def test_what_is_ignored_is_not_sent(proxy, unique, tmp_path, ignore, sent):
    for name, text in {"Dockerfile": "", "a": "", "b": "", ".dockerignore": "*", ignore: f"*\n!{sent}"}.items():
        (tmp_path / name).write_text(text)
    proxy.plan("POST", "/uploads", refuse(507, "disk_full"))
    with Mayfly(proxy.url) as client, pytest.raises(DiskFullError):
        client.templates.build(unique, context=tmp_path)
    with tarfile.open(fileobj=io.BytesIO(proxy.seen[0].body)) as tar:
        assert tar.getnames() == [sent]


def test_refusals(client, unique):
    with pytest.raises(InvalidError, match="(?i)nonsense"):
        client.templates.build(unique, dockerfile="FROM base\nNONSENSE\n")
    for call in (client.templates.wait, client.templates.logs, client.templates.delete):
        with pytest.raises(NotFoundError):
            call(unique)
    with pytest.raises(NotFoundError):
        client.images.delete(f"registry.test/{unique}:1")
    with pytest.raises(InvalidError):
        client.images.pull("not a name")
    with pytest.raises(InvalidError):
        client.images.load(b"not an archive")
    assert unique not in [each.name for each in client.templates.list() + client.images.list()]


@pytest.mark.full
def test_pulling_and_loading(client):
    pulled, loaded = client.images.pull(BUSYBOX), client.images.load(os.environ["MAYFLY_TEST_SAVED_IMAGE"])
    assert {pulled.name, loaded.name} <= {image.name for image in client.images.list()}
    client.images.delete(loaded.name)
    assert loaded.name not in [image.name for image in client.images.list()]


@pytest.mark.full
def test_a_build_with_a_context(client, proxy, unique, tmp_path):
    dockerfile = f"""FROM {BUSYBOX}
        ARG WORD
        ENV MODE="a b"
        COPY . /srv/job
        RUN echo said-$WORD; echo app:x:7:7::/:/bin/sh >>/etc/passwd
        WORKDIR /srv/job
        USER app
    """
    for name, text in {"Dockerfile": dockerfile, ".dockerignore": "*\n!kept", "kept": "", "secret": "hush"}.items():
        (tmp_path / name).write_text(text)
    lines = []
    proxy.plan("GET", "/logs", cut(2))
    with Mayfly(proxy.url) as flaky:
        template = flaky.templates.build(unique, context=tmp_path, build_args={"WORD": "x"}, on_log=lines.append)
    assert (template.status, template.dockerfile) == ("ready", dockerfile)
    assert "said-x" in lines
    assert len(lines) == len(client.templates.logs(unique).splitlines())
    assert template.id in [each.id for each in client.templates.list()]
    with client.sandbox(rootfs=unique) as box:
        assert box.exec("pwd; id -un; ls -A; echo $MODE").stdout == "/srv/job\napp\nkept\na b\n"
    client.templates.delete(unique)


@pytest.mark.full
def test_a_build_that_fails(client, unique):
    template = client.templates.build(unique, dockerfile=f"FROM {BUSYBOX}\nRUN echo why; false", wait=False)
    assert template.status in ("pending", "building")
    with pytest.raises(BuildError, match="why") as raised:
        client.templates.wait(template.id)
    assert raised.value.template.failed_line == client.templates.get(unique).failed_line == 2
    client.templates.delete(unique)
