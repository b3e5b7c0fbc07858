"""Upload a test harness and some samples, run it in the background, and fetch its results."""

import json

from mayfly_sandbox import Mayfly

HARNESS = """
import json

with open("samples.jsonl") as samples, open("results.jsonl", "w") as results:
    for sample in map(json.loads, samples):
        try:
            exec(sample["code"] + "\\nassert double(21) == 42", {})
            passed = True
        except Exception:
            passed = False
        print("tested", sample["id"], flush=True)
        print(json.dumps({"id": sample["id"], "passed": passed}), file=results)
"""
SAMPLES = [
    {"id": "sum", "code": "def double(n): return n + n"},
    {"id": "square", "code": "def double(n): return n * n"},
    {"id": "unfinished", "code": "def double(n):"},
]

with Mayfly() as client, client.sandbox(egress=["@none"]) as box:
    box.files.write("/job/harness.py", HARNESS)
    box.files.write("/job/samples.jsonl", "".join(json.dumps(sample) + "\n" for sample in SAMPLES))

    task = box.spawn(["python3", "harness.py"], cwd="/job")
    for chunk in task.output():
        print(chunk.text, end="")
    assert task.wait().exit_code == 0

    results = [json.loads(line) for line in box.files.read_text("/job/results.jsonl").splitlines()]

passed = [result["id"] for result in results if result["passed"]]
assert passed == ["sum"], results
print("passed:", passed)
