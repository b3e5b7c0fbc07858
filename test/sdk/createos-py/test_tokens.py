import io

import createos as c
from helpers import output, refused


def test_a_token_is_made_rotated_and_disabled(sandbox):
    assert sandbox.get_access_token() == c.SandboxAccessTokenMetadata(enabled=False)
    with refused(404, "no token to rotate"):
        sandbox.rotate_access_token()
    first = sandbox.create_access_token()
    assert (first.token[:7], first.enabled, first.rotated_at) == ("skp_sb_", True, None)
    with refused(409, "rotate it"):
        sandbox.create_access_token()

    second = sandbox.rotate_access_token()
    state = sandbox.get_access_token()
    assert (state.enabled, state.created_at, state.rotated_at) == (True, first.created_at, second.rotated_at)
    assert state.token_hint[-4:] == second.token[-4:] and second.token not in state.token_hint
    with refused(401):
        sandbox.with_access_token(first.token).refresh()
    held = sandbox.with_access_token(second.token).refresh()

    assert sandbox.disable_access_token() == sandbox.disable_access_token() == c.SandboxAccessTokenMetadata(False)
    with refused(401):
        held.refresh()


def test_what_a_token_covers(sandbox, request):
    request.addfinalizer(sandbox.disable_access_token)
    held = sandbox.with_access_token(sandbox.create_access_token().token)
    held.files.upload("/tmp/held", io.BytesIO(b"held"))
    assert output(held, "cat /tmp/held") == "held"
    assert held.bandwidth().quota_bytes == sandbox.bandwidth().quota_bytes
    for forbidden in (held.fork, held.egress, held.rotate_access_token):
        with refused(403, "token does not cover"):
            forbidden()
