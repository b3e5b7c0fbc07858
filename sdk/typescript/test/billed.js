// TestClientsRunOutOfCredit runs this on a server with billing on, as an account that has one microcredit.
import assert from "node:assert/strict";

import { Mayfly } from "mayfly-sandbox";

const client = new Mayfly();
const balance = async () => (await client.account()).balance_microcredits;
assert.equal(await balance(), 1);
const costs = [];
const programs = Array(3).fill({ code: "", tests: "pass" });
const verdicts = client.scoreStream({ programs, isolation: "process", jobs: 1, on_cost: (cost) => costs.push(cost) });
assert.equal((await verdicts.next()).value.outcome, "passed");
await assert.rejects(verdicts.next(), { name: "NoCreditError", message: /top-up/ });
assert.deepEqual(costs, [1 - (await balance())]);
await assert.rejects(client.create(), { name: "NoCreditError", status: 402 });
