import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

import { ConflictError, InvalidError, Mayfly, NotFoundError, UnauthorizedError } from "mayfly-sandbox";

import { client, collect, full, onlyFull, sh, shared, unique } from "./helpers.js";

const NOT_CALLED = {
  ...Object.fromEntries(["list-hosts", "drain-host", "undrain-host", "remove-host"].map((id) => [id, "hosts are for `mayfly admin host`"])),
  scrape: "it is for Prometheus",
  "shell-ws": "it is for browsers; shell() carries the same bytes",
  sync: "its format is the command line's own",
};

test("every operation of the API is called, or left out for a reason", () => {
  const read = (path) => readFileSync(new URL(path, import.meta.url), "utf8");
  const files = readdirSync(new URL("../src", import.meta.url)).filter((name) => name.endsWith(".ts"));
  const source = files.map((name) => read(`../src/${name}`)).join("");
  const called = new Set([...source.matchAll(/transport\.\w+\("([\w-]+)"/g)].map((match) => match[1]));
  const all = Object.values(JSON.parse(read("../../../api/openapi.json")).paths).flatMap(Object.values).map((one) => one.operationId);
  assert.deepEqual(all.filter((name) => !called.has(name)).sort(), Object.keys(NOT_CALLED).sort());
});

test("the server describes itself", async () => {
  const box = await shared();
  assert.deepEqual(await client.health(), { up: true });
  assert.deepEqual(await client.readiness(), { ready: true });
  assert.ok((await client.whoami()).stats.running >= 1);
  assert.ok((await client.system()).sandboxes >= 1);
  assert.ok((await client.shapes()).some(({ id }) => id === box.info.shape));
  assert.equal((await client.rootfs()).default, box.info.rootfs);
  assert.deepEqual((await client.presets()).default, box.info.egress);
  assert.ok((await client.diskUsage()).items.some(({ id }) => id === box.id));
  assert.equal((await box.logs()).id, box.id);
});

test("verify", onlyFull, async () => {
  const { checked, problems } = await client.verify();
  assert.ok(checked > 0);
  assert.deepEqual(problems, []);
});

test("sandboxes are found by id, address, name, status and labels", async () => {
  const box = await shared();
  const labels = { run: `${unique("a")} &=,%"é` };
  assert.deepEqual((await box.edit({ labels })).labels, labels);
  const ids = async (options) => (await client.list(options)).map(({ id }) => id);
  assert.deepEqual(await ids({ labels }), [box.id]);
  assert.deepEqual(await ids({ name: box.info.name, status: ["paused", "running"] }), [box.id]);
  assert.deepEqual(await ids({ labels, status: "paused" }), []);
  assert.deepEqual(await ids({ labels, offset: 1 }), []);
  const all = await ids();
  assert.deepEqual(await ids({ before: all[0] }), all.slice(1));
  assert.equal((await ids({ limit: 1 })).length, 1);
  assert.equal((await client.getByIp(box.info.ip)).id, box.id);
  assert.equal(await sh(await client.get(box.id), "hostname"), box.info.name);
  for (const empty of [{ name: "" }, { before: "" }, { status: [] }, { labels: { run: undefined } }, { labels: new Map([["a", "b"]]) }]) {
    await assert.rejects(client.list(empty), TypeError);
  }
});

test("errors have a class, a reason, a status and a request's id", async () => {
  const box = await shared();
  for (const [call, kind, details] of [
    [() => client.get("no/such?sandbox#"), NotFoundError, { reason: "not_found", status: 404 }],
    [() => box.files.read("/nothing"), NotFoundError, { errno: "ENOENT" }],
    [() => client.create({ egress: ["not a rule"] }), InvalidError, { reason: "invalid", status: 400, message: /not a rule/ }],
    [() => client.create({ name: box.info.name }), ConflictError, { reason: "conflict", status: 409 }],
    [() => new Mayfly({ api_key: "wrong" }).whoami(), UnauthorizedError, { status: 401 }],
  ]) {
    const failed = call();
    await assert.rejects(failed, kind);
    await assert.rejects(failed, { ...details, name: kind.name, request_id: /./ });
  }
});

const programs = [
  { id: "slow", code: "import time; time.sleep(0.3)", tests: "pass" },
  { id: "wrong", code: "def f(): return 1", cases: [{ test: "assert f() == 1" }, { test: "assert f() == 2" }] },
  { id: "early", code: "import os; os._exit(0)", tests: "assert False" },
];

test("score gives verdicts in the batch's order", async () => {
  const verdicts = await client.score({ programs, isolation: "process", jobs: full ? 3 : 1 });
  assert.deepEqual(verdicts.map(({ id, outcome }) => `${id} ${outcome}`), ["slow passed", "wrong failed", "early failed"]);
  assert.equal(verdicts[1].tests.passed, 1);
  const streamed = await collect(client.scoreStream({ programs: programs.slice(1), isolation: "process", jobs: 1 }));
  assert.deepEqual(streamed.map(({ id }) => id).sort(), ["early", "wrong"]);
  assert.match((await client.prepareJudge({ isolation: "process" })).interpreter, /^Python 3/);
  assert.deepEqual(await client.score({ programs: [] }), []);
  await assert.rejects(client.score(programs), /a batch is an object/);
  await assert.rejects(client.score({ programs: Array(1001).fill(programs[0]) }), { name: "InvalidError", message: /1000/ });
});

test("debugProgram gives a sandbox in which the tests can be run", async () => {
  const { sandbox, dir, rerun } = await client.debugProgram({ programs: [{ code: "x = 1", tests: "assert x == 2" }] });
  try {
    assert.match(await sh(sandbox, `cd ${dir}; ${full ? `! ${rerun}` : "cat program.py"}`), /assert x == 2/);
  } finally {
    await sandbox.destroy();
  }
});
