import assert from "node:assert/strict";
import { test } from "node:test";

import { sdk } from "./recorded.mjs";
import { client, collect, output, scoped, shape, visit } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

const wget = (from, ...urls) => output(from, `for url in ${urls.join(" ")}; do busybox wget -qO- http://$url; done`);

test("egress and bandwidth", async () => {
  assert.deepEqual(await sandbox.getEgress(), { id: sandbox.id, egress: [] });
  assert.deepEqual((await sandbox.setEgress([" b.test:80 ", "b.test:80"])).egress, ["b.test:80"]);
  assert.equal(await wget(sandbox, "a.test", "b.test"), "b.test");
  await assert.rejects(sandbox.setEgress(["http://a.test/"]), { name: "CreateosSandboxValidationError", message: /a\.test:80/ });
  await assert.rejects(sandbox.setEgress(["@pypi"]), { statusCode: 400, message: /@pypi/ });
  assert.deepEqual((await sandbox.setEgress(null)).egress, []);
  assert.equal(await wget(sandbox, "a.test"), "a.test");

  const used = await sandbox.getBandwidth();
  assert.ok(used.used_bytes > 0 && used.ingress_bytes > 0 && !used.capped);
  assert.equal((await sandbox.rechargeBandwidth(2 ** 30)).quota_bytes, used.quota_bytes + 2 ** 30);
});

test("ingress", async () => {
  const url = `${sandbox.previewUrl(8080)}/hostname`;
  assert.equal(await visit(url), "from-node\n");
  await sandbox.setIngress(false);
  assert.throws(() => sandbox.previewUrl(8080), /No ingress URL/);
  assert.match(await visit(url), /ingress off/);
  assert.equal(`${(await sandbox.setIngress(true)).previewUrl(8080)}/hostname`, url);
});

test("private networks", async (t) => {
  const network = await client.networks.create({ name: "team" });
  const peer = scoped(t, await sdk.Sandbox.create({ shape, egress: ["a.test"], networks: [{ id: network.id }] }));
  assert.deepEqual(await peer.getEgress(), { id: peer.id, egress: ["a.test"] });
  assert.deepEqual(await sandbox.attachNetwork(network.id), { ok: true });
  assert.equal(await wget(peer, "a.test", "b.test", "from-node.team.fc.local:8080/hostname"), "a.testfrom-node\n");

  const all = await client.networks.list();
  assert.deepEqual(all.map((found) => [found.name, found.member_count]), [["team", 2]]);
  assert.deepEqual(await collect(client.networks.iterate()), all);
  const { members } = await client.networks.get(network.id);
  assert.deepEqual(members.map((member) => [member.sandbox_id, member.ip]), [[sandbox.id, sandbox.ip], [peer.id, peer.ip]]);
  await assert.rejects(client.networks.delete(network.id), { statusCode: 409 });

  assert.deepEqual(await sandbox.detachNetwork(network.id), { ok: true });
  assert.equal(await wget(peer, `${sandbox.ip}:8080/hostname`), "");
  await peer.destroy();
  assert.deepEqual(await client.networks.delete(network.id), { ok: true });
  await assert.rejects(client.networks.get(network.id), sdk.CreateosSandboxNotFoundError);
});
