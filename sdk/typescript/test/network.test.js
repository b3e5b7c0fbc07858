import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { NotFoundError } from "mayfly-sandbox";

import { client, sh, shared, unique } from "./helpers.js";

test("egress rules hold, and are logged and metered", async () => {
  const box = await shared();
  assert.deepEqual(await box.setEgress(["a.test"]), ["a.test"]);
  assert.deepEqual([await box.egress(), box.info.egress], [["a.test"], ["a.test"]]);
  await box.clearEgressLog(); // of the other tests' traffic
  assert.equal(await sh(box, "busybox wget -qO- http://a.test; busybox wget -qO- http://b.test || echo ' only'"), "a.test only");
  const { entries, rules } = await box.egressLog();
  assert.deepEqual(rules, ["a.test:80"]);
  assert.ok(entries.some(({ host, allowed }) => host === "b.test" && !allowed));
  await box.clearEgressLog();
  assert.deepEqual((await box.egressLog()).entries, []);
  await assert.rejects(box.setEgress(undefined), { name: "InvalidError" });

  const { used_bytes, quota_bytes } = await box.bandwidth();
  assert.ok(used_bytes > 0 && quota_bytes > 0, "the server needs --bandwidth-quota");
  assert.equal((await box.recharge(1000)).quota_bytes, quota_bytes + 1000);
});

test("a port has a URL", async () => {
  const box = await shared();
  await sh(box, "busybox httpd -p 8002 -h /etc");
  await box.edit({ ingress_token_required: true });
  const { url, token } = await box.url(8002, { expires_in_seconds: 600 });
  const { host, port } = new URL(url);
  const [response] = await once(http.get({ host: "127.0.0.1", port, path: "/hostname", headers: { host, "X-Mayfly-Token": token } }), "response");
  assert.equal(await text(response), `${box.info.name}\n`);
});

test("a private network is joined and left", async () => {
  const box = await shared();
  const { id, name } = await client.networks.create(unique("net"));
  await box.attachNetwork(name);
  assert.deepEqual((await client.networks.get(id)).members.map((member) => member.sandbox_id), [box.id]);
  await box.detachNetwork(name);
  assert.equal((await client.networks.list()).find((one) => one.id === id).member_count, 0);
  await client.networks.delete(name);
  await assert.rejects(client.networks.get(id), NotFoundError);
});
