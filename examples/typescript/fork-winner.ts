// Prepares a sandbox once, tries each candidate in a fork of it, and keeps the one that passes.
import assert from "node:assert/strict";

import { Mayfly } from "mayfly-sandbox";

const candidates = ["echo $(($1 + 1))", "echo $(($1 * $1))", "echo $(($1 * 2))"];

const winner = await new Mayfly().sandbox({ egress: ["@none"] }, async (base) => {
  await base.files.write("/job/test.sh", '[ "$(sh square.sh 7)" = 49 ]');

  const forks = await base.forkMany(candidates.length);
  const passed = await Promise.all(
    forks.map(async (fork, n) => {
      await fork.files.write("/job/square.sh", candidates[n] ?? "");
      return (await fork.exec(["sh", "test.sh"], { cwd: "/job" })).exit_code === 0;
    }),
  );
  // The others are destroyed with the base, when this function returns.
  return forks[passed.indexOf(true)]?.keep();
});
assert.ok(winner, "no candidate passed");

try {
  const code = await winner.files.readText("/job/square.sh");
  console.log(`${winner.id} won with: ${code}`);
  assert.equal(code, candidates[1]);
} finally {
  await winner.destroy();
}
