import os
import time

import createos as c
from helpers import SHAPE, output, refused


def build(client, name, dockerfile):
    template = client.templates.create(c.TemplateCreateRequest(name, dockerfile))
    assert template.status == c.TemplateStatus.PENDING
    deadline = time.monotonic() + 600
    while template.status in (c.TemplateStatus.PENDING, c.TemplateStatus.BUILDING) and time.monotonic() < deadline:
        time.sleep(0.1)
        template = client.templates.get(template.id)
    return template


def test_a_template(client, scoped):
    # Only the images' tests have a builder's time. FROM base needs neither that nor a boot.
    steps = os.environ.get("MAYFLY_TEST_BUILD")
    dockerfile = "FROM nodeops/sandbox:alpine\nRUN echo built >/etc/os-release\n" if steps else "FROM base\n"
    template = build(client, "from-python", dockerfile)
    assert (template.status, template.ext4_size_bytes > 0) == (c.TemplateStatus.READY, True)
    assert template.created_at <= template.built_at
    assert client.templates.list() == [template]
    options = c.GetTemplateOptions(include=c.TemplateInclude.DOCKERFILE)
    assert client.templates.get("from-python", options).dockerfile == dockerfile

    sandbox = scoped(client.create_sandbox(c.CreateSandboxRequest(shape=SHAPE, rootfs="from-python")))
    client.templates.delete(template.id)
    with refused(404):
        client.templates.get(template.id)
    assert ("built" if steps else "Debian") in output(sandbox, "cat /etc/os-release")


def test_logs(client, request):
    template = build(client, "broken", "FROM registry.test/none:1")
    request.addfinalizer(lambda: client.templates.delete(template.id))
    assert template.status == c.TemplateStatus.FAILED
    log = client.templates.logs(template.id, c.TemplateLogsOptions(attempt=1))
    assert "line 1" in log

    with client.templates.follow_logs(template.id) as stream:
        try:
            c.TemplateLogEvent.from_dict({})
        except TypeError:  # it calls super() in a dataclass with slots, which older Pythons refuse
            stream.decode = super(c.TemplateLogEvent, c.TemplateLogEvent).from_dict
        *lines, end = stream
    assert "".join(event.line + "\n" for event in lines) == log
    assert (lines[-1].level, lines[-1].attempt, end.final, end.status) == ("error", 1, True, "failed")
    assert lines[0].timestamp >= template.created_at
