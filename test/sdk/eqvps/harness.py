"""With the published eqvps package: score samples by a harness that runs in the background."""

import json
import os
import re

from eqvps import Sandbox

# The package's default is its vendor's service.
assert re.fullmatch(r"http://127\.0\.0\.1:\d+/eqvps", os.environ["EQVPS_API_URL"])

HARNESS = """
import sys

with open(sys.argv[1]) as samples, open(sys.argv[2], "w") as results:
    for number, sample in enumerate(samples):
        try:
            passed = eval(sample)(2, 3) == 5
        except Exception:
            passed = False
        print('{"sample": %d, "passed": %s}' % (number, str(passed).lower()), file=results)
        print("scored", number, flush=True)
"""
SAMPLES = ["lambda a, b: a + b", "lambda a, b: a * b", "lambda a: a", "lambda *terms: sum(terms)"]

with Sandbox.create(tariff="small", ttl=1800) as sb:
    sb.upload("/root/harness.py", HARNESS)
    sb.upload("/root/samples.txt", "\n".join(SAMPLES))
    task = sb.exec("python3 harness.py samples.txt results.jsonl", background=True)
    result = task.wait(poll_interval=0.5)
    assert result.ok, result.stderr
    assert result.stdout == "scored 0\nscored 1\nscored 2\nscored 3\n", result.stdout
    results = [json.loads(line) for line in sb.download_text("/root/results.jsonl").splitlines()]

print("passed:", [row["sample"] for row in results if row["passed"]])
