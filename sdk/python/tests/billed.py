"""TestClientsRunOutOfCredit runs this on a server with billing on, as an account that has a microcredit or none."""

import os
import time

import pytest
from mayfly_sandbox import Mayfly, NoCreditError

PROGRAMS = [{"code": "", "tests": "pass"}] * 3

with Mayfly() as client:
    if os.environ.get("MAYFLY_TEST_FULL"):
        costs = []
        verdicts = client.score_stream(PROGRAMS, isolation="process", jobs=1, on_cost=costs.append)
        assert next(verdicts).outcome == "passed"
        with pytest.raises(NoCreditError, match="top-up"):
            next(verdicts)
        deadline = time.monotonic() + 180
        while client.account().in_use["sandboxes"]:  # the judge's VM waits for more, and is free only once it has gone
            assert time.monotonic() < deadline, "the judge's VM has not gone"
            time.sleep(0.2)
        assert costs == [1 - client.account().balance_microcredits], (costs, client.account())
    assert client.account().balance_microcredits <= 0
    for call in (client.create, lambda: client.score(PROGRAMS)):
        with pytest.raises(NoCreditError, match="top-up") as raised:
            call()
        assert raised.value.status == 402
