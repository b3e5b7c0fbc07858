"""Timelines, usage and metrics."""

import csv
import re
from datetime import date, datetime, timedelta, timezone

from mayfly_sandbox import Mayfly
from support import forward


def test_a_timeline(box, unique):
    box.exec(f"exit 3 # {unique}")
    event = next(box.timeline())
    assert (event.kind, event.exit_code, unique in event.subject) == ("command", 3, True)
    assert 0 < event.duration_seconds < 60


def test_a_feed_is_fetched_as_it_is_read(client, account, proxy):
    def two_at_a_time(request):
        request.path = re.sub(r"limit=\d+", "limit=2", request.path)
        forward(request)

    for amount in range(1, 6):
        client.admin.accounts.top_up(account.id, amount)
    proxy.plan("GET", "/ledger", *[two_at_a_time] * 3)
    with Mayfly(proxy.url, account.key.secret) as user:
        ledger = user.ledger()
        assert proxy.seen == []
        read = [(next(ledger).amount_microcredits, len(proxy.seen)) for _ in range(5)]
        assert read == [(5, 1), (4, 1), (3, 2), (2, 2), (1, 3)]
        assert [entry.amount_microcredits for entry in user.ledger(limit=3)] == [5, 4, 3]
        assert list(user.ledger(limit=0)) == list(user.ledger(sandbox_id="sb-none")) == []


def test_the_ledger_as_csv(client, account, user, tmp_path):
    client.admin.accounts.top_up(account.id, 1_500_000, note="a, b")

    def top_ups(**period):
        user.export_ledger(tmp_path / "ledger.csv", **period)
        rows = csv.DictReader((tmp_path / "ledger.csv").read_text().splitlines())
        return [(row["credits"], row["note"]) for row in rows if row["kind"] == "top_up"]

    assert top_ups() == [("1.5", "a, b")]
    assert top_ups(from_="2020-01-01", to=date(2020, 1, 2)) == []


def test_usage_and_metrics(client, box):
    shape = box.info.shape
    assert shape in client.prices().shape_hour_microcredits
    assert client.usage().by_shape[shape].running_seconds >= 1
    assert client.metrics().current["running"] >= 1
    assert sum(bucket.spawned for bucket in client.metrics_series().buckets) >= 1

    start = datetime(2020, 1, 1, 9, tzinfo=timezone(timedelta(hours=2)))
    period = {"from_": start, "to": start + timedelta(hours=3)}
    for report in (client.usage(**period, bucket="hour"), client.metrics_series(**period, bucket="hour")):
        assert (report.from_, len(report.buckets)) == (start, 3)
    assert client.metrics(**period).window.spawned == 0


def test_a_sandbox_s_load_and_relatives(box):
    load = box.metrics()
    assert 0 < load.memory_bytes < load.memory_limit_bytes
    assert box.metrics_series().sandbox_id == box.id
    assert box.fork_tree().sandboxes[0].id == box.id


def test_listing_from_a_sandbox_on(client, box):
    ids = [each.id for each in client.list()]
    assert box.id in ids
    assert [each.id for each in client.list(before=ids[0])] == ids[1:]
