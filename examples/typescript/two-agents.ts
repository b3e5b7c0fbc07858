// Two agents that reach each other by name on a private network, and reach nothing else.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";

import { Mayfly } from "mayfly-sandbox";

const client = new Mayfly();
const network = await client.networks.create(`team-${randomBytes(4).toString("hex")}`);

try {
  const member = { networks: [{ id: network.id }], egress: ["@none"] };
  await using planner = await client.sandbox(member);
  await using worker = await client.sandbox(member);

  await planner.files.write("/srv/task", "add 2 and 3");
  await planner.exec(["busybox", "httpd", "-p", "8000", "-h", "/srv"], { check: true });

  const { stdout } = await worker.exec(["curl", "-fsS", `http://${planner.info.name}:8000/task`], { check: true });
  console.log(`${worker.info.name} was told by ${planner.info.name}: ${stdout}`);
  assert.equal(stdout, "add 2 and 3");
} finally {
  await client.networks.delete(network.id);
}
