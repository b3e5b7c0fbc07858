import assert from "node:assert/strict";
import { test } from "node:test";

import { client, collect } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

test("disks", async () => {
  const config = { bucket: "results", endpoint: "http://203.0.113.91", use_path_style: true }; // it is empty
  const disk = await client.disks.create({ name: "data", kind: "s3", config, credentials: { access_key: "a", secret_key: "s" } });
  assert.match(disk.id, /^disk_[0-9A-Z]{26}$/);
  assert.deepEqual([disk.kind, disk.config], ["s3", config]);
  assert.deepEqual([await client.disks.list(), await collect(client.disks.iterate())], [[disk], [await client.disks.get("data")]]);
  await assert.rejects(client.disks.rotateCredentials("data", { access_key: "wrong", secret_key: "s" }), { statusCode: 400 });
  assert.deepEqual(await client.disks.rotateCredentials("data", { access_key: "b", secret_key: "s" }), disk);

  const mount = { diskId: disk.id, mountPath: "/mnt/data" };
  assert.equal((await sandbox.attachDisk({ ...mount, subPath: "runs" })).ok, true);
  const listed = [{ disk_id: disk.id, name: "data", kind: "s3", config, mount_path: "/mnt/data", sub_path: "runs", mount_status: "mounted" }];
  assert.deepEqual([await sandbox.listDisks(), await collect(sandbox.iterateDisks())], [listed, listed]);
  await assert.rejects(client.disks.delete("data"), { statusCode: 409 });
  assert.deepEqual(await sandbox.detachDisk(mount), { detached: true });
  assert.deepEqual(await client.disks.delete("data"), { deleted: true });
});
