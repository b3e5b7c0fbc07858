"""Accounts, their keys and their limits. The server is shared, so its settings stay as they are."""

import pickle

import pytest
from mayfly_sandbox import (
    BusyError,
    ForbiddenError,
    Mayfly,
    NotFoundError,
    OverQuotaError,
    RateLimitedError,
    UnauthorizedError,
)
from support import drop


def test_an_operator_edits_an_account(client, account, user):
    accounts = client.admin.accounts
    assert (user.account().id, user.account().quotas) == (account.id, {"sandboxes": 0})
    assert account.id in [each.id for each in accounts.list()]
    assert accounts.edit(account.id, quotas={"vcpus": 2}, reset_quotas=["sandboxes"]).own_quotas == {"vcpus": 2}
    with pytest.raises(ForbiddenError, match="operators"):
        user.admin.accounts.list()
    accounts.edit(account.id, suspended=True)
    assert accounts.get(account.id).suspended
    assert [(event.action, event.account) for event in client.admin.audit(limit=1)] == [("edit-account", account.id)]


def test_settings(client):
    settings = client.admin.settings()
    assert not settings.billing
    assert client.admin.edit_settings(keep_audit_days=settings.keep_audit_days) == settings


def test_keys(account, user):
    key = user.keys.create("second")
    assert key.secret not in repr(key)
    assert [each.id for each in user.keys.list()] == [key.id, account.key.id]
    with Mayfly(api_key=key.secret) as second:
        assert second.account().id == account.id
        assert user.keys.revoke(key.id).revoked_at
        with pytest.raises(UnauthorizedError):
            second.account()
    assert [event.action for event in user.audit()] == ["revoke-key", "create-key", "create-account"]


def test_acting_for_an_account(client, box, account, monkeypatch):
    with client.as_account(account.id) as acting:
        assert (acting.account().id, client.account().id) == (account.id, "admin")
        assert [key.id for key in acting.keys.list()] == [account.key.id]
        with pytest.raises(NotFoundError):
            acting.get(box.id)
    with pytest.raises(ValueError, match="the account"):
        client.as_account("")
    monkeypatch.setenv("MAYFLY_ACCOUNT", account.id)
    with Mayfly() as by_default, Mayfly(account="admin") as given:
        assert (by_default.account().id, given.account().id) == (account.id, "admin")


def test_a_top_up_is_made_once(account, user, proxy, unique):
    proxy.plan("POST", "/credits", drop)
    with Mayfly(proxy.url) as flaky:
        flaky.admin.accounts.top_up(account.id, 5, note="lost")
        for _ in range(2):
            flaky.admin.accounts.top_up(account.id, -2, idempotency_key=unique)
    assert len(proxy.seen) == 4
    top_ups = [(entry.amount_microcredits, entry.note) for entry in user.ledger() if entry.kind == "top_up"]
    assert top_ups == [(-2, None), (5, "lost")]


def test_a_quota_is_not_retried(account):
    waits = []
    with Mayfly(api_key=account.key.secret, on_wait=waits.append) as user, pytest.raises(BusyError) as raised:
        user.create()
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.status) == (OverQuotaError, 429)
    assert error.retry_after >= 1
    assert str(error) not in waits


def test_the_request_rate_is_waited_out(client, account):
    client.admin.accounts.edit(account.id, quotas={"requests_per_minute": 60})
    waits = []
    with Mayfly(api_key=account.key.secret, on_wait=waits.append) as patient:
        for _ in range(200):
            assert patient.prices().billing is False
            if waits:
                break
    assert "60 requests a minute" in waits[0]
    with Mayfly(api_key=account.key.secret, max_retries=0) as impatient, pytest.raises(BusyError) as raised:
        for _ in range(200):
            impatient.prices()
    assert (type(raised.value), raised.value.retry_after) == (RateLimitedError, 1)


def test_a_sandbox_s_token(box):
    first = box.create_token()
    assert first.token not in repr(first)
    with Mayfly(api_key=first.token) as holder:
        held = holder.get(box.id)
        held.files.write("/tmp/held", "held")
        assert held.exec("cat /tmp/held").stdout == "held"
        with held.stream("cat", stdin="in") as command:
            assert "".join(chunk.text for chunk in command) == "in"
        assert held.spawn("exit 4").wait().exit_code == 4
        with pytest.raises(ForbiddenError):
            holder.list()
        second = box.rotate_token()
        with pytest.raises(UnauthorizedError):
            held.refresh()
    assert box.token().rotated_at is not None
    with Mayfly(api_key=second.token) as holder:
        held = holder.get(box.id)
        box.revoke_token()
        with pytest.raises(UnauthorizedError):
            held.refresh()
    assert not box.token().enabled
