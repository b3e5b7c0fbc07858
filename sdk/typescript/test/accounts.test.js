// Accounts, their keys and their limits. The server is shared, so its settings stay as they are; billed.js has its own.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import { BusyError, ForbiddenError, Mayfly, NotFoundError, UnauthorizedError } from "mayfly-sandbox";

import { client, collect, newAccount, proxy, setEnv, sh, shared, textOf, unique } from "./helpers.js";

const { accounts } = client.admin;

test("an operator edits an account", async () => {
  const { id, user } = await newAccount();
  assert.deepEqual((await user.account()).quotas, { sandboxes: 0 });
  assert.ok((await accounts.list()).some((each) => each.id === id));
  assert.deepEqual((await accounts.edit(id, { quotas: { vcpus: 2 }, reset_quotas: ["sandboxes"] })).own_quotas, { vcpus: 2 });
  await assert.rejects(user.admin.accounts.list(), { name: "ForbiddenError", message: /operators/ });
  await accounts.edit(id, { suspended: true });
  assert.ok((await accounts.get(id)).suspended);
  assert.deepEqual((await collect(client.admin.audit({ limit: 1 }))).map(({ action, account }) => [action, account]), [["edit-account", id]]);
});

test("keys are made and revoked", async () => {
  const { id, key, user } = await newAccount();
  const made = await user.keys.create("second");
  assert.deepEqual((await user.keys.list()).map((each) => each.id), [made.id, key.id]);
  const second = new Mayfly({ api_key: made.secret });
  assert.equal((await second.account()).id, id);
  assert.ok((await user.keys.revoke(made.id)).revoked_at);
  await assert.rejects(second.account(), UnauthorizedError);
  assert.deepEqual((await collect(user.audit())).map(({ action }) => action), ["revoke-key", "create-key", "create-account"]);
});

test("an operator acts for an account", async (t) => {
  const [{ id, user }, box] = [await newAccount(), await shared()];
  const whose = async (one) => (await one.account()).id;
  await assert.rejects(client.asAccount(id).get(box.id), NotFoundError);
  await assert.rejects(user.asAccount("admin").account(), ForbiddenError);
  setEnv(t, { ...process.env, MAYFLY_ACCOUNT: id });
  assert.deepEqual(await Promise.all([new Mayfly(), new Mayfly({ account: "admin" }), client].map(whose)), [id, "admin", "admin"]);
  process.env = {};
  assert.equal(await whose(client.asAccount(id)), id);
});

test("a top-up is made once", async (t) => {
  const { id, user } = await newAccount();
  const flaky = await proxy(t, (_, response) => flaky.seen.length === 1 && response.destroy());
  await flaky.client.admin.accounts.topUp(id, 5, { note: "lost" });
  assert.equal(flaky.seen.length, 2);
  const idempotency_key = unique("key");
  assert.deepEqual(await accounts.topUp(id, -2, { idempotency_key }), await accounts.topUp(id, -2, { idempotency_key }));
  const topUps = (await collect(user.ledger())).filter(({ kind }) => kind === "top_up");
  assert.deepEqual(topUps.map(({ amount_microcredits, note }) => [amount_microcredits, note]), [[-2, undefined], [5, "lost"]]);
});

test("settings are read and edited", async () => {
  const settings = await client.admin.settings();
  assert.equal(settings.billing, false);
  assert.deepEqual(await client.admin.editSettings({ keep_audit_days: settings.keep_audit_days }), settings);
});

test("a quota is not retried", async (t) => {
  const { key } = await newAccount();
  const { client: user, seen } = await proxy(t, () => false, { api_key: key.secret });
  const error = await user.create().catch((thrown) => thrown);
  assert.deepEqual([error.name, error instanceof BusyError, error.status, error.retry_after >= 1, seen.length], ["OverQuotaError", true, 429, true, 1]);
});

test("the request rate is waited out, unless there are to be no retries", async () => {
  const { id, key } = await newAccount();
  await accounts.edit(id, { quotas: { requests_per_minute: 60 } });
  const impatient = new Mayfly({ api_key: key.secret, max_retries: 0 });
  await assert.rejects(async () => {
    for (let n = 0; n < 200; n++) await impatient.prices();
  }, { name: "RateLimitedError", status: 429, retry_after: 1 });
  const waits = [];
  const patient = new Mayfly({ api_key: key.secret, max_retries: 1, on_wait: (status) => waits.push(status) });
  for (let n = 0; n < 200 && waits.length === 0; n++) assert.equal((await patient.account()).id, id);
  assert.match(waits[0], /60 requests a minute/);
});

test("a sandbox's token drives that sandbox alone", async () => {
  const box = await shared();
  const holder = new Mayfly({ api_key: (await box.createToken()).token });
  const held = await holder.get(box.id);
  await held.files.write("/tmp/held", "held");
  assert.equal(await sh(held, "cat /tmp/held"), "held");
  assert.equal(textOf(await collect(await held.stream("cat", { stdin: "in" }))), "in");
  assert.equal((await (await held.spawn("exit 4")).wait()).exit_code, 4);
  assert.match(await text(await held.shell({ command: "echo upgraded" })), /upgraded/);
  await assert.rejects(holder.list(), ForbiddenError);
  await assert.rejects(held.fork(), ForbiddenError);

  const second = await new Mayfly({ api_key: (await box.rotateToken()).token }).get(box.id);
  await assert.rejects(held.refresh(), UnauthorizedError);
  assert.ok((await box.token()).rotated_at);
  const running = await second.stream("sleep 600");
  await box.revokeToken();
  await assert.rejects(running.wait(), UnauthorizedError);
  assert.deepEqual(await box.token(), { enabled: false });
});
