// Calls every public method of the published CreateOS client. The tests run in this order.
import assert from "node:assert/strict";
import { test } from "node:test";

import { called, listed, methods } from "./recorded.mjs";

for (const part of ["catalog", "accounts", "commands", "network", "disks", "templates", "unsupported", "lifecycle"]) await import(`./${part}.mjs`);

test("docs/compatibility.md lists each method once", () => {
  assert.deepEqual(listed.map(([name]) => name).sort(), [...methods].sort());
});

test("every method that reaches the server was called", () => {
  const local = listed.filter(([, state]) => state === "local").map(([name]) => name);
  assert.deepEqual([...methods].filter((name) => !called.has(name) && !local.includes(name)), []);
});
