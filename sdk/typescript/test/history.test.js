// Timelines, usage and metrics.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { client, collect, newAccount, proxy, shared, tempDir, unique } from "./helpers.js";

test("a sandbox has a timeline, a load and relatives", async () => {
  const [box, marker] = [await shared(), unique("marker")];
  await box.exec(`exit 3 # ${marker}`);
  const events = await collect(box.timeline({ limit: 1 }));
  assert.deepEqual(events.map(({ kind, exit_code, subject }) => [kind, exit_code, subject.includes(marker)]), [["command", 3, true]]);
  const load = await box.metrics();
  assert.ok(load.memory_bytes > 0 && load.memory_bytes < load.memory_limit_bytes);
  assert.equal((await box.metricsSeries()).sandbox_id, box.id);
  assert.equal((await box.forkTree()).sandboxes[0].id, box.id);
});

test("a feed is fetched as it is read", async (t) => {
  const { id, key } = await newAccount();
  for (const amount of [1, 2, 3, 4, 5]) await client.admin.accounts.topUp(id, amount);
  const twoAtATime = (url) => url.replace(/limit=(\d+)/, (_, limit) => `limit=${Math.min(limit, 2)}`);
  const { client: user, seen } = await proxy(t, () => false, { api_key: key.secret }, twoAtATime);
  const read = [];
  for await (const entry of user.ledger()) if (entry.kind === "top_up") read.push([entry.amount_microcredits, seen.length]);
  assert.deepEqual(read, [[5, 1], [4, 1], [3, 2], [2, 2], [1, 3]]);
  const amounts = async (options) => (await collect(user.ledger(options))).map((entry) => entry.amount_microcredits);
  assert.deepEqual([await amounts({ limit: 3 }), await amounts({ limit: 0 }), await amounts({ sandbox_id: "sb-none" })], [[5, 4, 3], [], []]);
});

test("the ledger is saved as CSV", async (t) => {
  const [{ id, user }, path] = [await newAccount(), join(tempDir(t), "ledger.csv")];
  await client.admin.accounts.topUp(id, 1_500_000, { note: "a, b" });
  await user.exportLedger(path);
  assert.match(readFileSync(path, "utf8"), /,top_up,.*,1\.5,,"a, b"\n/);
  await user.exportLedger(path, { from: "2020-01-01", to: new Date("2020-01-02") });
  assert.match(readFileSync(path, "utf8"), /^id,time,[^\n]*\n$/);
});

test("usage and metrics are of a period", async () => {
  const { shape } = (await shared()).info;
  assert.ok(shape in (await client.prices()).shape_hour_microcredits);
  assert.ok((await client.usage()).by_shape[shape].running_seconds >= 1);
  assert.ok((await client.metrics()).current.running >= 1);
  assert.ok((await client.metricsSeries()).buckets.some(({ spawned }) => spawned >= 1));

  const period = { from: new Date("2020-01-01T07:00:00Z"), to: "2020-01-01T12:00:00+02:00" };
  for (const report of [await client.usage({ ...period, bucket: "hour" }), await client.metricsSeries({ ...period, bucket: "hour" })]) {
    assert.deepEqual([new Date(report.from), report.buckets.length], [period.from, 3]);
  }
  assert.equal((await client.metrics(period)).window.spawned, 0);
});
