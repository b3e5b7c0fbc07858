import assert from "node:assert/strict";
import { test } from "node:test";

import { listed, sdk } from "./recorded.mjs";
import { client, collect, shape } from "./helpers.mjs";
import { sandbox } from "./shared.mjs";

test("each unsupported method is a 501, which is not retried", async () => {
  let requests;
  const counted = sdk.createClient({ hooks: { onRequest: () => requests++ } });
  const roots = { client: counted, sandbox: await counted.getSandbox(sandbox.id) };
  const disk = { diskId: "data", mountPath: "/mnt" };
  const given = {
    create: [{ name: "data", kind: "s3", config: { bucket: "b", endpoint: "http://a.test" }, credentials: { access_key: "a", secret_key: "s" } }],
    get: ["data"],
    delete: ["data"],
    rotateCredentials: ["data", { access_key: "a", secret_key: "s" }],
    attachDisk: [disk],
    detachDisk: [disk],
  };
  for (const [name] of listed.filter(([, state]) => state === "unsupported")) {
    const path = name.split(".");
    const method = path.pop();
    requests = 0;
    const answer = path.reduce((holder, key) => holder[key], roots)[method](...(given[method] ?? []));
    const refusal = { name: "CreateosSandboxServerError", statusCode: 501, message: /Mayfly does not support disks/ };
    await assert.rejects(answer[Symbol.asyncIterator] ? collect(answer) : answer, refusal, name);
    assert.equal(requests, 1, name);
  }
});

test("each unsupported field is a 400 that names it", async () => {
  const naming = (field) => ({ name: "CreateosSandboxValidationError", statusCode: 400, message: new RegExp(`does not support ${field}`) });
  for (const [field, value] of Object.entries({ disks: [{ disk_id: "data", mount_path: "/mnt" }], host_id: "local", node_selector: { a: "b" } })) {
    await assert.rejects(client.createSandbox({ shape, [field]: value }), naming(field));
  }
  await assert.rejects(sandbox.fork({ bandwidth_quota_bytes: 1 }), naming("bandwidth_quota_bytes"));
  await assert.rejects(client.createSandbox({ shape, rootfs: "desktop:1" }), { statusCode: 501, message: /no desktop image/ });
});
