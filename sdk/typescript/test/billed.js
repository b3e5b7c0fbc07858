// TestClientsRunOutOfCredit runs this on a server with billing on, as an account that has a microcredit or none.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";

import { Mayfly } from "mayfly-sandbox";

const client = new Mayfly();
const programs = Array(3).fill({ code: "", tests: "pass" });
const balance = async () => (await client.account()).balance_microcredits;
const noCredit = { name: "NoCreditError", message: /top-up/ };

if (process.env.MAYFLY_TEST_FULL) {
  const costs = [];
  const verdicts = client.scoreStream({ programs, isolation: "process", jobs: 1, on_cost: (cost) => costs.push(cost) });
  assert.equal((await verdicts.next()).value.outcome, "passed");
  await assert.rejects(verdicts.next(), noCredit);
  // The judge's VM waits for more, and is free only once it has gone.
  const deadline = Date.now() + 180_000;
  while ((await client.account()).in_use.sandboxes) {
    assert.ok(Date.now() < deadline, "the judge's VM has not gone");
    await setTimeout(200);
  }
  assert.deepEqual(costs, [1 - (await balance())]);
}
assert.ok((await balance()) <= 0);
await assert.rejects(client.create(), { ...noCredit, status: 402 });
await assert.rejects(client.score({ programs }), { ...noCredit, status: 402 });
