import assert from "node:assert/strict";
import { test } from "node:test";

import { ConflictError, InvalidError, NotFoundError } from "mayfly-sandbox";

import { client, shared, unique } from "./helpers.js";

const config = { bucket: "results", endpoint: "http://203.0.113.91" }; // it is empty

test("disks", async () => {
  const [box, name] = [await shared(), unique("ts")];
  const disk = await client.disks.create(name, { ...config, access_key: "a", secret_key: "s" });
  assert.deepEqual(disk.config, config);
  assert.deepEqual([await client.disks.list(), await client.disks.get(name)], [[disk], disk]);
  await assert.rejects(client.disks.rotate(name, { access_key: "wrong", secret_key: "s" }), InvalidError);
  assert.deepEqual(await client.disks.rotate(name, { access_key: "b", secret_key: "s" }), disk);
  await assert.rejects(client.create({ disks: [{ disk_id: name, mount_path: "/etc" }] }), /the system's/);

  assert.equal((await box.attachDisk(name, "/mnt/a b", { sub_path: "runs" })).mount_status, "mounted");
  assert.deepEqual((await box.disks()).map((m) => [m.disk_id, m.mount_path, m.sub_path]), [[disk.id, "/mnt/a b", "runs"]]);
  await assert.rejects(client.disks.delete(name), ConflictError);
  await box.detachDisk(name, { mount_path: "/mnt/a b" });
  await client.disks.delete(name);
  await assert.rejects(client.disks.get(name), NotFoundError);
});
