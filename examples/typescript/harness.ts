// Runs a test harness in a sandbox, in the background, and fetches its results.
import assert from "node:assert/strict";

import { Mayfly } from "mayfly-sandbox";

const harness = `
import json

results = {}
for line in open("samples.jsonl"):
    sample, scope = json.loads(line), {}
    try:
        exec(sample["code"], scope)
        results[sample["id"]] = scope["add"](2, 3) == 5
    except Exception:
        results[sample["id"]] = False
    print("tested", sample["id"], flush=True)
json.dump(results, open("results.json", "w"))
`;

const samples = [
  { id: "right", code: "def add(a, b): return a + b" },
  { id: "wrong", code: "def add(a, b): return a - b" },
  { id: "broken", code: "def add(a, b) return" },
];

await using sandbox = await new Mayfly().sandbox({ egress: ["@none"] });
await sandbox.files.write("/job/harness.py", harness);
await sandbox.files.write("/job/samples.jsonl", samples.map((sample) => JSON.stringify(sample) + "\n").join(""));

const task = await sandbox.spawn(["python3", "harness.py"], { cwd: "/job" });
for await (const { text } of task.output()) process.stdout.write(text);
assert.equal((await task.wait()).exit_code, 0);

const results: unknown = JSON.parse(await sandbox.files.readText("/job/results.json"));
console.log(results);
assert.deepEqual(results, { right: true, wrong: false, broken: false });
