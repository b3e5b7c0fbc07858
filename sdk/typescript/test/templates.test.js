import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createReadStream, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { BuildError, InvalidError, NotFoundError } from "mayfly-sandbox";

import { client, onlyFull, sh, tempDir, unique } from "./helpers.js";

const BUSYBOX = "registry.test/busybox:1";

function context(t) {
  const dir = tempDir(t);
  writeFileSync(join(dir, "greeting"), "hello");
  return execFileSync("tar", ["-czC", dir, "."]);
}

test("a build that fails says why", async (t) => {
  const [name, dockerfile, lines] = [unique("bad"), "FROM registry.test/absent:1\nCOPY greeting /", []];
  const error = await client.templates.build({ name, dockerfile, context: context(t), on_log: (line) => lines.push(line) }).catch((thrown) => thrown);
  assert.ok(error instanceof BuildError, error);
  assert.match(error.message, /absent/);
  assert.match(lines.join("\n"), /absent/);
  assert.match(await client.templates.logs(name), /absent/);
  assert.equal((await client.templates.get(name)).dockerfile, dockerfile);
  assert.equal((await client.templates.list()).find(({ id }) => id === error.template.id).status, "failed");
  await client.templates.delete(name);
  await assert.rejects(client.templates.wait(name), NotFoundError);
});

test("an image that is not one is refused", async (t) => {
  await assert.rejects(client.images.pull("registry.test/absent:1"), /absent/);
  await assert.rejects(client.images.load(context(t)), InvalidError);
  await assert.rejects(client.images.delete("registry.test/absent:1"), NotFoundError);
  assert.ok((await client.images.list()).every(({ name }) => !name.includes("absent")));
});

test("a template is built with its context, and its ENV, WORKDIR and USER hold", onlyFull, async (t) => {
  const dockerfile = `FROM ${BUSYBOX}
    RUN echo app:x:1000:1000::/srv/job:/bin/sh >>/etc/passwd && mkdir -p /srv/job && chown 1000 /srv/job
    COPY greeting /srv/job/
    ENV MODE="a b"
    WORKDIR /srv/job
    USER app`;
  const { id } = await client.templates.create({ name: unique("good"), dockerfile, context: context(t) });
  assert.equal((await client.templates.wait(id)).status, "ready");
  await client.sandbox({ rootfs: id }, async (box) => {
    await box.files.write("new/secret", "!", { mode: 0o600 });
    assert.equal(await sh(box, "echo $MODE $PWD $(id -un) $(cat greeting new/secret); touch new/other"), "a b /srv/job app hello!");
  });
  await client.templates.delete(id);
});

test("images are pulled, loaded, listed and deleted", onlyFull, async () => {
  const pulled = await client.images.pull(BUSYBOX);
  const loaded = await client.images.load(createReadStream(process.env.MAYFLY_TEST_SAVED_IMAGE));
  assert.match(loaded.name, /^sha256:/);
  const names = async () => (await client.images.list()).map(({ name }) => name).sort();
  assert.deepEqual(await names(), [pulled.name, loaded.name]);
  await client.images.delete(loaded.name);
  assert.deepEqual(await names(), [pulled.name]);
});
