// This client has no method for tokens or metrics, so they go through its transport.
import assert from "node:assert/strict";
import { test } from "node:test";

import { sdk } from "./recorded.mjs";
import { client, output, shape } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

const { http } = client;
const path = `/v1/sandboxes/${sandbox.id}`;
const hasFields = (data, names) => assert.deepEqual(Object.keys(data).sort(), names.split(" ").sort());

test("a sandbox's token is an apiKey for that one alone", async () => {
  const holder = sdk.createClient({ apiKey: (await http.request("POST", `${path}/access-token`)).token });
  const held = await holder.getSandbox(sandbox.id);
  assert.equal(await output(held, "echo $GREETING"), "héllo\n");
  await assert.rejects(holder.listSandboxes(), sdk.CreateosSandboxPermissionError);
  await assert.rejects(holder.getSandbox("sb-other"), sdk.CreateosSandboxNotFoundError);
  assert.deepEqual(await http.request("DELETE", `${path}/access-token`), { enabled: false });
  await assert.rejects(held.refresh(), sdk.CreateosSandboxAuthError);
});

test("metrics have CreateOS's fields", async () => {
  const load = await http.request("GET", `${path}/metrics`);
  hasFields(load, "sandbox_id memory_bytes memory_limit_bytes memory_pct cpu_cores_used cpu_cores_allocated cpu_pct as_of");
  assert.deepEqual([load.memory_bytes > 0, load.memory_limit_bytes, load.cpu_cores_allocated], [true, 1 << 30, 1]);
  const { points, ...series } = await http.request("GET", `${path}/metrics/timeseries`);
  assert.deepEqual([Array.isArray(points), series], [true, { sandbox_id: sandbox.id, step_seconds: 10, window_seconds: 3600 }]);

  const { current, window } = await http.request("GET", "/v1/metrics");
  hasFields(window, "from to spawned destroyed lifetime_seconds compute bandwidth_bytes by_shape");
  assert.deepEqual([current.running, window.spawned, Object.keys(window.by_shape)], [1, 1, [shape]]);
  const counts = await http.request("GET", "/v1/metrics/timeseries", { query: { bucket: "day" } });
  hasFields(counts, "from to bucket buckets");
  hasFields(counts.buckets.at(-1), "ts spawned destroyed running");
});

test("a quota is a rate limit error", async () => {
  const { key } = await http.request("POST", "/v1/admin/accounts", { body: { id: "limited", quotas: { sandboxes: 0 } } });
  const limited = sdk.createClient({ apiKey: key.secret, retry: false });
  await assert.rejects(limited.createSandbox({ shape }), { name: "CreateosSandboxRateLimitError", message: /quota of sandboxes is 0/ });
});
