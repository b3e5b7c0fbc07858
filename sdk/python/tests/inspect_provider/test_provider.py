import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError, override_sandbox_output_limit
from mayfly_sandbox import NoCreditError
from mayfly_sandbox.inspect import MayflyConfig, _config
from mayfly_sandbox.inspect import MayflySandboxEnvironment as Provider
from support import refuse

TASKS = Path(__file__).with_name("tasks.py")


def inspect(directory, *args):
    env = os.environ | {
        "HOME": f"{directory}.home",
        "XDG_DATA_HOME": "",
        "XDG_CACHE_HOME": "",
        "INSPECT_DISPLAY": "plain",
    }
    argv = [Path(sys.executable).with_name("inspect"), *args]
    done = subprocess.run(argv, cwd=directory, env=env, capture_output=True, text=True, timeout=1200, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def evaluate(directory, task, *args):
    (directory / "tasks.py").write_text(TASKS.read_text())
    said = inspect(directory, "eval", f"tasks.py@{task}", "--model", "mockllm/model", *args)
    log = read_eval_log(max((directory / "logs").iterdir()))
    assert log.status == "success", log.error
    assert log.samples[0].scores["tool_said"].value == "C", log.samples[0].messages[2]
    return log, said


def latest(client, task):
    return client.list(labels={"mayfly.inspect.task": task}, limit=1)[0].info


def test_an_eval(client, tmp_path):
    log, _ = evaluate(tmp_path, "configured")
    assert log.eval.sandbox.config == MayflyConfig(envs={"WORD": "from-envs"}, workdir="/work")
    info = latest(client, "configured")
    assert (info.status, info.egress, info.labels["mayfly.inspect.sample"]) == ("destroyed", ["@none"], "1")


@pytest.mark.anyio
async def test_what_the_self_check_leaves_out(client, box, unique, capsys):
    config = MayflyConfig(egress=["a.test"])
    await Provider.task_init(unique, config)
    environment = (await Provider.sample_init(unique, config, {}))["default"]
    id = environment.sandbox.id
    try:
        assert (await environment.exec(["busybox", "wget", "-qO-", "http://a.test/"])).success
        assert (await environment.exec(["nope"])).returncode == 127
        assert "/nope" in (await environment.exec(["true"], cwd="/nope")).stderr
        assert "the limit is" in (await environment.exec(["echo", "x" * 200_000])).stderr
        with override_sandbox_output_limit(6):
            assert (await environment.exec(["seq", "50000"])).stdout == "50000\n"
        with pytest.raises(TimeoutError) as raised:
            await environment.exec(["sleep", "300"], timeout=1)
        assert raised.value.reason == "command"
        await environment.write_file("-a $(b): c\n", "\r\n")
        assert await environment.read_file("/-a $(b): c\n") == "\r\n"
        assert "MemTotal" in await environment.read_file("/proc/meminfo")
        with pytest.raises(SandboxUserUnsupportedError):
            await environment.read_file("/etc/passwd", user="stranger")
        assert (await environment.connection(user="a b")).command == f"mayfly sandbox shell {id} --user 'a b'"

        await Provider.task_cleanup(unique, config, cleanup=False)
        assert id in capsys.readouterr().out
        assert (client.get(id).info.status, client.get(id).info.expires_at) == ("running", None)
        with pytest.raises(ValueError, match="not a live sandbox of Inspect's"):
            await Provider.cli_cleanup(box.id)
        await Provider.cli_cleanup(id)
        with pytest.raises(SandboxUnavailableError):
            await environment.exec(["true"])
        with pytest.raises(ConnectionError):
            await environment.connection()
    finally:
        client.get(id).destroy()


@pytest.mark.anyio
async def test_a_sample_waits_at_a_quota_but_not_for_credit(proxy, monkeypatch):
    proxy.plan("POST", "/sandboxes", refuse(429, "over_quota"), refuse(429, "over_quota"), refuse(402, "no_credit"))
    monkeypatch.setenv("MAYFLY_URL", proxy.url)
    with pytest.raises(NoCreditError):
        await Provider.sample_init("task", MayflyConfig(), {})
    assert len(proxy.seen) == 3


@pytest.mark.anyio
async def test_bad_configs():
    with pytest.raises(ValueError, match="egres"):
        MayflyConfig(egres=["*"])
    with pytest.raises(ValueError, match="not both"):
        MayflyConfig(rootfs="base", dockerfile="Dockerfile")
    with pytest.raises(ValueError, match="cannot use compose.yaml"):
        await Provider.task_init("task", "compose.yaml")
    with pytest.raises(FileNotFoundError, match="rootfs="):
        await Provider.task_init("task", "python:3.13")


def test_a_template_is_named_by_its_content(tmp_path):
    def name(**config):
        return _config.template_name(tmp_path / "Dockerfile", _config.BY_PRODUCTS, MayflyConfig(**config))

    names = []
    for file, text in [("Dockerfile", "FROM base"), ("Dockerfile", "FROM devbox:1"), ("a", "1"), ("a", "2")]:
        (tmp_path / file).write_text(text)
        names.append(name())
    (tmp_path / "a").chmod(0o700)
    names += [name(build_args={"A": "1"}), name()]
    assert len(set(names)) == len(names)
    (tmp_path / "a").write_text("2")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/run.eval").touch()
    assert name() == names[-1]


@pytest.mark.full
def test_injected_tools_and_cleaning_up_later(client, box, tmp_path):
    _, said = evaluate(tmp_path, "injected", "--no-sandbox-cleanup")
    kept = client.get(re.search(r"Kept (sb-\w+)", said)[1])
    assert kept.info.status == "running"
    inspect(tmp_path, "sandbox", "cleanup", "mayfly")
    assert (kept.refresh().status, box.refresh().status) == ("destroyed", "running")


@pytest.mark.full
def test_a_dockerfile_is_built_once(client, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM base\nCOPY copied /\nWORKDIR /srv\n")
    (tmp_path / "copied").write_text("from-context\n")
    builds = set()
    for _ in range(2):
        evaluate(tmp_path, "built", "-T", "dockerfile=Dockerfile")
        builds.add(client.templates.get(latest(client, "built").rootfs).id)
    assert len(builds) == 1
    client.templates.delete(builds.pop())
