import assert from "node:assert/strict";
import process from "node:process";
import { test } from "node:test";

import { sdk } from "./recorded.mjs";
import { client, collect, shape } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

test("health, catalogs and the caller", async () => {
  assert.equal(client.baseUrl, process.env.CREATEOS_SANDBOX_BASE_URL);
  assert.deepEqual(await client.healthz(), { up: true });
  assert.deepEqual(await client.readyz(), { ready: true });
  assert.deepEqual((await client.listShapes()).find(({ id }) => id === "s-4vcpu-4gb"), { id: "s-4vcpu-4gb", vcpu: 4, mem_mib: 4096, default_disk_mib: 10240 });
  const catalog = await client.listRootfs();
  assert.deepEqual([catalog.default, catalog.rootfs.includes("devbox:1")], ["base", true]);
  assert.equal((await client.whoami()).stats.running, 1);

  const hosts = await client.listHosts();
  const { free_mib, mem_mib, cpus } = hosts[0];
  assert.deepEqual(hosts, [{ id: "local", status: "active", free_mib, mem_mib, cpus, vm_count: 1, rootfses: catalog.rootfs }]);
  assert.deepEqual(await collect(client.iterateHosts()), hosts);
});

test("finding a sandbox", async () => {
  const { data } = await sandbox.refresh();
  assert.deepEqual([sandbox.name, data.rootfs, data.region, data.envs], ["from-node", "base", "anywhere", ["GREETING"]]);
  const running = await client.listSandboxes({ status: "running" });
  const newest = await collect(client.iterateSandboxes({ limit: 1 }));
  const found = [await client.getSandbox(sandbox.id), await client.getSandboxByIP(sandbox.ip), await sdk.Sandbox.connect(sandbox.id), ...running, ...newest];
  // Its meter runs meanwhile.
  assert.deepEqual(found.map((one) => ({ ...one.toJSON(), running_seconds: data.running_seconds })), Array(5).fill(data));
});

test("errors have the client's types", async () => {
  await assert.rejects(sdk.createClient({ apiKey: "wrong" }).whoami(), sdk.CreateosSandboxAuthError);
  await assert.rejects(client.getSandbox("sb-none"), sdk.CreateosSandboxNotFoundError);
  await assert.rejects(client.createSandbox({ shape: "huge" }), { name: "CreateosSandboxValidationError", message: /s-1vcpu-1gb/, requestId: /^req_/ });
  await assert.rejects(client.createSandbox({ shape, name: "from-node" }), { statusCode: 409 });
  await assert.rejects(client.createSandbox({ shape, networks: [{ id: "none" }] }), sdk.CreateosSandboxNotFoundError);
});

test("the transport reaches routes that the client has no method for", async () => {
  const { http } = client;
  const path = `/v1/sandboxes/${sandbox.id}`;
  assert.equal((await http.request("POST", `${path}/exec`, { body: { cmd: "pwd", cwd: "/etc" } })).result.stdout, "/etc\n");
  const frames = await collect(http.stream("POST", `${path}/exec`, { body: { cmd: "cat", stdin: "in", stream: true } }));
  assert.deepEqual(frames.filter((frame) => !frame.hb), [{ stdout: "in" }, { exit_code: 0 }]);
  const query = { name: "from-node", status: "running" };
  assert.deepEqual((await http.fetchAllPages("GET", "/v1/sandboxes", { query })).map(({ id }) => id), [sandbox.id]);
  assert.deepEqual(await collect(http.iteratePages("GET", "/v1/snapshots")), []);
  const missing = await http.requestRaw("GET", `${path}/files/stat`, { query: { path: "/nope" } });
  await assert.rejects(http.throwForResponse(missing, "GET"), (error) => error.envelope.reason === "not_found");
});
