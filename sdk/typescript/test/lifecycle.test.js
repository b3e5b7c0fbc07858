import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { ConflictError, NotFoundError } from "mayfly-sandbox";

import { client, collect, full, proxy, sh, shared, statusOf, unique, until } from "./helpers.js";

/** Returns a function that has every lease's timer fire, as after a minute. */
function catchTimers(t) {
  const { mock } = t.mock.method(globalThis, "setInterval");
  return () => mock.calls.filter((call) => call.arguments[1] === 60_000).forEach((call) => call.arguments[0]());
}

const expiry = async (box) => (await box.refresh()).expires_at;

test("pause, resume, snapshot, rollback and resize", async () => {
  await client.sandbox(async (box) => {
    const cycles = full ? 5 : 2;
    for (let n = 0; n < cycles; n++) {
      await sh(box, `echo ${n} >>/lines`);
      const cut = assert.rejects(collect(await box.stream("while echo tick; do sleep 1; done")), ConflictError);
      assert.equal((await box.pause()).status, "paused");
      await cut;
      await assert.rejects(box.files.exists("/lines"), ConflictError);
      assert.equal((await box.resume()).status, "running");
    }
    const name = unique("saved");
    const { id } = await box.snapshot({ name });
    try {
      assert.equal((await client.snapshots.get(name)).id, id);
      assert.deepEqual((await client.snapshots.list({ sandbox_id: box.id })).map((one) => one.id), [id]);
      await sh(box, "rm /lines");
      assert.equal((await box.rollback(name)).snapshot_id, id);
      assert.equal(await sh(box, "wc -l </lines"), String(cycles));
      assert.equal(await client.sandbox({ snapshot_id: name }, (copy) => sh(copy, "wc -l </lines")), String(cycles));
    } finally {
      await client.snapshots.delete(id);
    }
    await assert.rejects(client.snapshots.get(id), NotFoundError);
    assert.equal((await box.resize(20_480)).disk_mib, 20_480);
  });
});

test("a scope renews its leases, and ends with its forks, but for one that is kept", async (t) => {
  const aMinutePasses = catchTimers(t);
  const paused = { start_paused: true };
  const root = await client.sandbox();
  t.after(() => root[Symbol.asyncDispose]());
  const [leased, kept, edited] = await root.forkMany(3, paused);
  t.after(() => kept.destroy());
  const grandchild = await leased.fork(paused);
  const timed = await root.fork({ ...paused, timeout_minutes: 30 });
  assert.deepEqual([root, leased, timed].map(({ info }) => info.timeout_minutes), [10, 10, 30]);
  assert.deepEqual(await root.forkMany(0), []);

  aMinutePasses(); // so that renewals are under way
  await Promise.all([kept.keep(), edited.edit({ timeout_minutes: 20 })]);
  const renewed = [root, leased, grandchild];
  const before = await Promise.all([...renewed, timed, edited].map(expiry));
  aMinutePasses();
  for (const [n, box] of renewed.entries()) await until(async () => (await expiry(box)) > before[n]);
  assert.deepEqual(await Promise.all([timed, edited, kept].map(expiry)), [...before.slice(-2), undefined]);

  await timed[Symbol.asyncDispose]();
  assert.deepEqual([await statusOf(timed), await statusOf(root)], ["destroyed", "running"]);

  const late = root.fork(paused);
  await root[Symbol.asyncDispose]();
  await kept[Symbol.asyncDispose]();
  for (const box of [...renewed, edited, await late]) assert.equal(await statusOf(box), "destroyed");
  assert.equal(await statusOf(kept), "paused");
  await assert.rejects(root.fork(), /scope has ended/);
});

test("a block that throws loses its sandbox, and a timeout of the user's is not renewed", async (t) => {
  const timers = t.mock.method(globalThis, "setInterval");
  for (const timeout of [{ timeout_minutes: 5 }, { timeout_seconds: 300 }]) {
    let made;
    const block = (box) => {
      made = box;
      throw new RangeError("mine");
    };
    await assert.rejects(client.sandbox(timeout, block), RangeError);
    assert.equal(Math.round((Date.parse(made.info.expires_at) - Date.parse(made.info.created_at)) / 60_000), 5);
    assert.equal(await statusOf(made), "destroyed");
  }
  assert.equal(timers.mock.callCount(), 0);
});

test("a lease does not keep a process alive", async () => {
  const script = `import { Mayfly } from "mayfly-sandbox"; console.log((await new Mayfly().sandbox()).id)`;
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { cwd, timeout: 300_000 });
  const left = await client.get(stdout.trim());
  assert.deepEqual([left.info.status, left.info.timeout_minutes], ["running", 10]);
  await left[Symbol.asyncDispose]();
  assert.equal(left.info.status, "destroyed");
  await left.destroy();
});

test("a create, a fork or a destroy whose answer is lost happens once", async (t) => {
  const lost = new Set();
  const { client: unlucky, seen } = await proxy(t, (request, response) => {
    const call = request.method + request.url;
    return !lost.has(call) && lost.add(call) && response.destroy();
  });
  const labels = { run: unique("lost") };
  const made = async () => (await client.list({ labels })).map(({ id, info }) => `${id} ${info.status}`);
  let root, child;
  await unlucky.sandbox({ labels }, async (box) => {
    [root, child] = [box, await box.fork({ start_paused: true })];
    assert.deepEqual(await made(), [`${child.id} paused`, `${root.id} running`]);
  });
  assert.deepEqual(await made(), [`${child.id} destroyed`, `${root.id} destroyed`]);
  const [create, createAgain, fork, forkAgain] = seen.map(({ headers }) => headers["idempotency-key"]);
  assert.deepEqual([createAgain, forkAgain, create === fork, seen.length], [create, fork, false, 8]);
  assert.equal((await client.create({ labels, timeout_minutes: 10, idempotency_key: create })).id, root.id);
});

test("a command whose answer is lost is not run again", async (t) => {
  const box = await shared();
  const { client: unlucky } = await proxy(t, (request, response) => request.method === "POST" && response.destroy());
  await assert.rejects((await unlucky.get(box.id)).exec("echo ran >>/tmp/runs"), { name: "ConnectionError", sent: true });
  assert.equal(await box.files.readText("/tmp/runs"), "ran\n");
});
