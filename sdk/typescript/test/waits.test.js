import assert from "node:assert/strict";
import { test } from "node:test";

import { client, onlyFull, sh } from "./helpers.js";

test("five silent minutes cut nothing short, and the lease is renewed meanwhile", onlyFull, async () => {
  await client.sandbox(async (box) => {
    const first = Date.parse(box.info.expires_at);
    const task = await box.spawn("sleep 35; exit 4");
    const [buffered, waited] = await Promise.all([sh(box, "sleep 305; echo done"), task.wait()]);
    assert.deepEqual([buffered, waited.exit_code], ["done", 4]);
    assert.ok(Date.parse((await box.refresh()).expires_at) > first + 120_000);
  });
});
