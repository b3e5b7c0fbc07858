"""TestClientsRunOutOfCredit runs this as an account that has none."""

import os
import re

import eqvps
from support import refused

# The package's default is its vendor's service.
assert re.fullmatch(r"http://127\.0\.0\.1:\d+/eqvps", os.environ["EQVPS_API_URL"])

error = refused(eqvps.InsufficientBalanceError, "top-up", eqvps.Sandbox.create)
assert (error.status, error.code, error.retry_after) == (402, "insufficient_balance", None)
assert eqvps.Sandbox.list() == []
