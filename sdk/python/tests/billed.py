"""TestClientsRunOutOfCredit runs this on a server with billing on, as an account that has one microcredit."""

import pytest
from mayfly_sandbox import Mayfly, NoCreditError

with Mayfly() as client:
    assert client.account().balance_microcredits == 1
    costs = []
    programs = [{"code": "", "tests": "pass"}] * 3
    verdicts = client.score_stream(programs, isolation="process", jobs=1, on_cost=costs.append)
    assert next(verdicts).outcome == "passed"
    with pytest.raises(NoCreditError, match="top-up"):
        next(verdicts)
    assert costs == [1 - client.account().balance_microcredits], (costs, client.account())
    with pytest.raises(NoCreditError) as raised:
        client.create()
    assert raised.value.status == 402
