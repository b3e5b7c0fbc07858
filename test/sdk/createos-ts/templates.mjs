import assert from "node:assert/strict";
import { test } from "node:test";

import { client, collect, output, scoped } from "./helpers.mjs";
import { fromTemplate } from "./from-template.mjs";

// This one needs neither a builder nor a boot. slow.mjs has one that does.
test("a template", async (t) => {
  const sandbox = scoped(t, await fromTemplate("base", ""));
  assert.match(await output(sandbox, "cat /etc/os-release"), /Debian/);
});

test("a failed build", async () => {
  const { id } = await client.templates.create({ name: "broken", dockerfile: "FROM registry.test/none:1" });
  const events = await collect(client.templates.followLogs(id));
  assert.deepEqual([events.at(-1).final, events.at(-1).status], [true, "failed"]);
  assert.match(events.find(({ level }) => level === "error").line, /line 1/);
  assert.match(await client.templates.logs(id), /pulling registry.test\/none:1/);
  await client.templates.delete(id);
});
