// What could lose data, or a sandbox.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Mayfly, NotFoundError } from "mayfly-sandbox";

import { client, shared, statusOf, tempDir, unique } from "./helpers.js";

test("a download follows a link, keeps a file's mode and makes parents", async (t) => {
  const { files } = await shared();
  const dir = tempDir(t);
  await files.write("/hazard", "new", { mode: 0o777 });
  writeFileSync(join(dir, "real"), "old", { mode: 0o600 });
  symlinkSync("real", join(dir, "link"));
  for (const name of ["link", "a/b"]) await files.download("/hazard", join(dir, name));
  assert.deepEqual([readFileSync(join(dir, "real"), "utf8"), statSync(join(dir, "real")).mode & 0o777], ["new", 0o600]);
  assert.equal(readFileSync(join(dir, "a/b"), "utf8"), "new");
});

test("a source may reuse its buffer, and a read is bounded", async () => {
  const { files } = await shared();
  async function* pieces(buffer) {
    for (const letter of "abc") yield buffer.fill(letter);
  }
  await files.write("/hazard", pieces(Buffer.alloc(2)));
  assert.equal(await files.readText("/hazard", { max_bytes: 6 }), "aabbcc");
  await assert.rejects(files.read("/hazard", { max_bytes: 5 }), /over 5 bytes; raise max_bytes/);
});

test("a failure of stdin's source is not taken for the command's end", async () => {
  const box = await shared();
  async function* missing() {
    yield* await box.files.stream("/missing");
  }
  await assert.rejects((await box.stream("cat", { stdin: missing(), timeout_ms: 60_000 })).wait(), NotFoundError);
});

test("keep() holds through any handle and a repeated fork, or says that it cannot", async () => {
  const forks = await client.sandbox(async (box) => {
    await assert.rejects((await new Mayfly().get(box.id)).keep(), /disable_timeout/);
    const options = { start_paused: true, idempotency_key: unique("key") };
    const [kept, timed] = await box.forkMany(2, options);
    await (await client.get(kept.id)).keep();
    await box.forkMany(2, options);
    await timed.edit({ timeout_seconds: 7200 });
    assert.notEqual((await (await timed.keep()).refresh()).expires_at, undefined);
    return [kept, timed];
  });
  assert.deepEqual([await statusOf(forks[0]), (await forks[0].refresh()).expires_at], ["paused", undefined]);
  for (const fork of forks) await fork.destroy();
});
