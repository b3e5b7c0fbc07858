import assert from "node:assert/strict";
import { once } from "node:events";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";

import { OutputExpiredError } from "mayfly-sandbox";

import { collect, onlyFull, proxy, sh, shared, textOf } from "./helpers.js";

test("a background task takes input, and its output can be resumed", async () => {
  const box = await shared();
  const task = await box.spawn("echo $A; cat >&2; exit 5", { env: { A: "first" } });
  let after;
  for await (const piece of task.output()) {
    assert.deepEqual([piece.stream, piece.text], ["stdout", "first\n"]);
    after = piece.seq;
    break;
  }
  assert.equal((await task.refresh()).state, "running");
  await Promise.all([task.write("€".repeat(3)), task.write(Buffer.from("!")), task.closeStdin()]);
  assert.equal((await task.wait({ scope: "tree" })).exit_code, 5);
  assert.ok((await box.processes()).some(({ id }) => id === task.id));
  assert.equal(textOf(await collect((await box.process(task.id)).output({ after }))), "€€€!");
  await assert.rejects(box.spawn(["no-such-program"]), { name: "InvalidError", errno: "ENOENT" });
});

test("a task is signalled, stopped, or no longer waited for", async () => {
  const box = await shared();
  const [one, other] = [await box.spawn(["sleep", "300"]), await box.spawn(["sleep", "300"])];
  await assert.rejects(one.wait({ signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
  await assert.rejects(collect(one.output({ signal: AbortSignal.timeout(50) })), { name: "TimeoutError" });
  await one.signal("SIGINT");
  assert.equal((await one.wait()).signal, "SIGINT");
  assert.equal((await other.stop({ grace_ms: 30_000 })).signal, "SIGTERM");
});

test("output that is no longer kept is an error that says where to go on", async () => {
  const task = await (await shared()).spawn("head -c 1300000 /dev/zero; echo end");
  await task.wait();
  const error = await collect(task.output()).catch((thrown) => thrown);
  assert.ok(error instanceof OutputExpiredError);
  assert.ok(textOf(await collect(task.output({ after: error.oldest_seq - 1 }))).endsWith("end\n"));
});

test("output goes on over a broken connection, with nothing lost or repeated", async (t) => {
  const box = await shared();
  const { client, seen } = await proxy(t, (request, response, answer) => {
    if (!request.url.endsWith("after=0")) return false;
    answer.once("data", (line) => response.end(line));
    return true;
  });
  const task = await (await client.get(box.id)).spawn("printf 'one \\342\\202'; read _; printf '\\254 two'");
  let all = "";
  for await (const piece of task.output()) if ((all += piece.text) === "one ") await task.write("\n");
  assert.equal(all, "one € two");
  assert.equal(seen.filter(({ url }) => url.includes("/connect")).length, 2);
});

test("an input may be larger than one request", onlyFull, async () => {
  const task = await (await shared()).spawn(["wc", "-c"]);
  await task.write(Buffer.alloc(9_000_000));
  await task.closeStdin();
  assert.equal(textOf(await collect(task.output())), "9000000\n");
});

test("a task's terminal, and a shell's, can be typed in and resized", async () => {
  const box = await shared();
  const command = "read word; echo $A$word $(stty size); exit 7";
  const task = await box.spawn(command, { pty: { rows: 10, cols: 20 } });
  await task.resize({ rows: 11, cols: 22 });
  await task.write("hi\n");
  assert.match(textOf(await collect(task.output()), "pty"), /hi 11 22/);

  const shell = await box.shell({ command, env: { A: "a=b, &" }, rows: 10, cols: 20 });
  shell.resize({ rows: 33, cols: 300 });
  shell.write("hi\n");
  assert.match(await text(shell), /a=b, &hi 33 300/);
  assert.equal((await (await box.process(shell.process_id)).wait()).exit_code, 7);

  const left = await box.shell({ command: ["sleep", "300"] });
  left.destroy();
  assert.equal((await (await box.process(left.process_id)).wait()).signal, "SIGHUP");
});

test("connect reaches a port, and connectSsh the SSH server", async () => {
  const box = await shared();
  await sh(box, "mkdir /tmp/site; echo served >/tmp/site/page; busybox httpd -p 127.0.0.1:8001 -h /tmp/site");
  const socket = await box.connect(8001);
  socket.end("GET /page HTTP/1.0\r\n\r\n");
  assert.match((await buffer(socket)).toString(), /\r\n\r\nserved\n$/);
  await assert.rejects(box.connect(1025), { name: "ForbiddenError" });

  const stop = new AbortController();
  const ssh = await box.connectSsh({ signal: stop.signal });
  assert.match(String(await once(ssh, "data")), /^SSH-2\.0-/);
  const aborted = assert.rejects(once(ssh, "close"), { name: "AbortError" });
  stop.abort();
  await aborted;

  const key = Buffer.concat([Buffer.from("\0\0\0\x0bssh-ed25519\0\0\0\x20"), Buffer.alloc(32, 1)]);
  assert.equal(await box.addSshKeys([`ssh-ed25519 ${key.toString("base64")}`]), 1);
});
