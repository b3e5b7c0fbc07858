import contextlib

import createos as c
import pytest

SHAPE = "s-1vcpu-1gb"


def script(text):
    return c.RunCommandRequest("sh", ["-c", text])


def output(sandbox, text):
    return sandbox.run_command(script(text)).result.standard_output


@contextlib.contextmanager
def refused(status, saying=None):
    with pytest.raises(c.APIError, match=saying) as caught:
        yield caught
    assert caught.value.status_code == status
