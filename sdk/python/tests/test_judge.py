import json

import pytest
from mayfly_sandbox import InvalidError, Mayfly, MayflyConnectionError, NoCreditError
from support import cut, reply

RIGHT = {"code": "def f(): return 1", "tests": "assert f() == 1"}


def test_verdicts_are_in_the_batch_s_order(client):
    programs = [
        {"id": "slow", "code": "import time; time.sleep(300)", "tests": "pass", "time_limit_seconds": 0.5},
        {"id": "early", "code": "print('\u2028\x85'); raise SystemExit(0)", "tests": "pass"},
        {"id": "cases", "code": "x = 1", "cases": [{"test": "assert x == 1"}, {"test": "assert x == 2"}]},
        {"id": "right", **RIGHT},
    ]
    slow, early, cases, right = verdicts = client.score(iter(programs), isolation="process", time_limit_seconds=60)
    assert [verdict.id for verdict in verdicts] == ["slow", "early", "cases", "right"]
    assert [verdict.outcome for verdict in verdicts] == ["timed_out", "failed", "failed", "passed"]
    assert 0.5 <= slow.time_seconds < 60
    assert "\u2028\x85" in early.output
    assert (cases.exception, cases.tests.passed, right.exception) == ("AssertionError", 1, None)


def test_streaming_preparing_and_debugging(client):
    assert client.prepare_judge(isolation="process", time_limit_seconds=1.5).time_limit_seconds == 1.5
    assert sorted(verdict.index for verdict in client.score_stream([RIGHT] * 2, isolation="process")) == [0, 1]
    debug = client.debug_program(RIGHT)
    with client.get(debug.sandbox.id) as box:
        assert box.files.list(debug.dir)


def test_a_batch_that_is_cut_short_is_an_error(proxy):
    proxy.plan("POST", "/judge", cut(2))
    with Mayfly(proxy.url) as client, pytest.raises(MayflyConnectionError, match="last frame"):
        client.score([RIGHT] * 2, isolation="process")


def test_a_batch_s_last_frame_has_its_cost_or_why_it_stopped(proxy):
    """billed.py has a real server do it."""
    stopped = {"stopped": {"reason": "no_credit", "message": "top up"}, "cost_microcredits": 7}
    for last in ({"done": True}, {"done": True, "cost_microcredits": 0}, stopped):
        proxy.plan("POST", "/judge", reply(200, json.dumps(last).encode() + b"\n"))
    costs = []
    with Mayfly(proxy.url) as client:
        assert [client.score([RIGHT], on_cost=costs.append) for _ in range(2)] == [[], []]
        with pytest.raises(NoCreditError, match="top up"):
            client.score([RIGHT], on_cost=costs.append)
    assert costs == [0, 7]


def test_empty_and_bad_batches(client):
    assert client.score([]) == []
    with pytest.raises(InvalidError, match="1000"):
        client.score([RIGHT] * 1001)
    with pytest.raises(TypeError, match="did you mean 'test'"):
        client.score([{"code": "", "cases": [{"tests": ""}]}])
    with pytest.raises(TypeError, match="must be a list"):
        client.score(RIGHT)
