import assert from "node:assert/strict";
import { execSync, spawn } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createReadStream, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";

import { ConnectionError, ForbiddenError } from "mayfly-sandbox";

import { full, proxy, sh, shared, tempDir } from "./helpers.js";

test("files of every size come back the same", async () => {
  const { files } = await shared();
  for (const size of [0, 20_000, 5_000_000]) {
    const noise = randomBytes(size);
    assert.equal((await files.write("/data/sized", noise)).bytes, size);
    assert.ok(noise.equals(await files.read("/data/sized")));
  }
  const [sent, got] = [createHash("sha256"), createHash("sha256")];
  async function* megabytes(count) {
    while (count--) {
      const piece = randomBytes(1_000_000);
      sent.update(piece);
      yield piece;
    }
  }
  await files.write("/data/sized", megabytes(full ? 300 : 2));
  for await (const piece of await files.stream("/data/sized")) got.update(piece);
  assert.equal(got.digest("hex"), sent.digest("hex"));
  await files.write("/data/web", new Blob(["from the web"]).stream());
  assert.equal(await files.readText("/data/web"), "from the web");
  await files.write("/data/view", new Uint8Array([1, 2, 3, 4]).subarray(1, 3));
  assert.deepEqual([...(await files.read("/data/view"))], [2, 3]);
});

test("names stay as they are, with their modes and owners", async () => {
  const box = await shared();
  const name = "a b+c?d#e%20&€\n.txt";
  assert.equal((await box.files.mkdir("tmp/own", { mode: 0o700, user: "nobody" })).mode, "0700");
  await box.files.write(`/tmp/own/${name}`, "€", { mode: 0o600, user: "nobody" });
  assert.equal((await box.exec("cd /tmp/own; echo '!' >>\"$N\"; touch b", { user: "nobody", env: { N: name } })).exit_code, 0);
  assert.equal(await box.files.readText(`/tmp/own/${name}`), "€!\n");
  assert.equal((await box.files.stat(`/tmp/own/${name}`)).mode, "0600");
  assert.deepEqual((await box.files.list("/tmp/own")).map((entry) => entry.name), [name, "b"]);
  assert.deepEqual([await box.files.exists("/tmp/own/b"), await box.files.exists("/tmp/own/b/c")], [true, false]);
  await assert.rejects(box.files.remove("/tmp/own"), { errno: "ENOTEMPTY" });
  await box.files.remove("/tmp/own", { recursive: true });
  await assert.rejects(box.files.list("/tmp/own"), { errno: "ENOENT" });
});

test("local files go in and out, and archives too", async (t) => {
  const box = await shared();
  const dir = tempDir(t);
  writeFileSync(join(dir, "run"), "#!/bin/sh\necho ran", { mode: 0o700 });
  await box.files.upload(join(dir, "run"), "/local/run");
  assert.equal(await sh(box, "/local/run"), "ran");
  await box.files.download("/local/run", join(dir, "back"));
  assert.deepEqual([readFileSync(join(dir, "back"), "utf8"), statSync(join(dir, "back")).mode & 0o777], ["#!/bin/sh\necho ran", 0o700]);

  await box.files.uploadArchive(spawn("tar", ["-cC", dir, "."]).stdout, "/tarred");
  await box.files.uploadArchive(await box.files.downloadArchive("/tarred"), "/copied");
  assert.equal(await sh(box, "ls /copied; /copied/run"), "back\nrun\nran");
  await assert.rejects(box.files.uploadArchive(dir, "/copied"), /not a path/);
});

test("a local directory arrives as it is", async (t) => {
  const box = await shared();
  const dir = tempDir(t);
  const deep = join(dir, "€".repeat(40), "d".repeat(255));
  mkdirSync(join(deep, "empty"), { recursive: true, mode: 0o750 });
  for (const size of [0, 1, 511, 512, 513, 200_000]) writeFileSync(join(deep, `size ${size}`), randomBytes(size), { mode: 0o640 });
  for (const length of [99, 100, 101]) {
    writeFileSync(join(dir, "n".repeat(length)), "long", { mode: 0o755 });
    symlinkSync("t".repeat(length), join(dir, `link${length}`));
  }
  symlinkSync(deep, join(dir, "not followed"));
  writeFileSync(Buffer.concat([Buffer.from(`${dir}/`), Buffer.of(0xff)]), "its name is not UTF-8");
  await box.files.upload(dir, "/tree");
  const describe = "{ find . -mindepth 1 -printf '%p %y %m %l\\n'; find . -type f -printf '%p %Ts\\n' -exec md5sum {} +; } | LC_ALL=C sort";
  assert.equal((await box.exec(describe, { cwd: "/tree" })).stdout, execSync(describe, { cwd: dir }).toString());
});

test("a write that fails leaves the old file, and says why", async (t) => {
  const { files } = await shared();
  await files.write("/data/kept", "old");
  async function* failing() {
    yield randomBytes(100_000);
    throw new RangeError("the source broke");
  }
  await assert.rejects(files.write("/data/kept", failing()), RangeError);
  await assert.rejects(files.write("/data/kept", createReadStream(join(tempDir(t), "nothing"))), { code: "ENOENT", syscall: "open" });
  for (const wrong of [undefined, 7, {}, Readable.from([{}])]) await assert.rejects(files.write("/data/kept", wrong), TypeError);

  const stop = new AbortController();
  const stalled = new Readable({ read: () => stop.abort() });
  await assert.rejects(files.write("/data/kept", stalled, { signal: stop.signal }), { name: "AbortError" });
  assert.ok(stalled.destroyed);
  assert.equal(await files.readText("/data/kept"), "old");

  // The refusal comes long before the end of the body.
  const block = Buffer.alloc(1 << 20);
  await assert.rejects(files.write("/proc/x", Readable.from(Array(100).fill(block))), ForbiddenError);
  await assert.rejects(files.write("/proc/x", Buffer.alloc(50 << 20)), ForbiddenError);
});

test("a download that breaks is an error, and leaves the local file alone", async (t) => {
  const box = await shared();
  await box.files.write("/data/long", Buffer.alloc(1_000_000));
  const { client } = await proxy(t, (request, response, answer) => {
    if (!request.url.includes("/files")) return false;
    response.writeHead(200, answer.headers).write("a part", () => response.destroy());
    return true;
  }, { max_retries: 0 });
  const { files } = await client.get(box.id);
  const dir = tempDir(t);
  writeFileSync(join(dir, "file"), "old");
  await assert.rejects(files.download("/data/long", join(dir, "file")), ConnectionError);
  assert.deepEqual([readdirSync(dir), readFileSync(join(dir, "file"), "utf8")], [["file"], "old"]);
  await assert.rejects(files.read("/data/long"), ConnectionError);
  await assert.rejects(files.stream("/data/long").then(buffer), ConnectionError);

  const unwanted = await box.files.stream("/data/long");
  await once(unwanted.destroy(), "close");
});
