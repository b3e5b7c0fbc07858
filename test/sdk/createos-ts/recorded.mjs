// The published CreateOS client, with a record of the public methods that a suite has called.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import process from "node:process";
import { URL } from "node:url";

import * as published from "@nodeops-createos/sandbox";

// Without this the client would go to its vendor's service.
assert.match(process.env.CREATEOS_SANDBOX_BASE_URL ?? "", /^http:\/\/127\.0\.0\.1:\d+$/, "CREATEOS_SANDBOX_BASE_URL must be on loopback");

// What docs/compatibility.md calls an instance of each class.
const labels = {
  CreateosSandboxClient: "client",
  CreateosSandboxHttp: "client.http",
  DisksApi: "client.disks",
  NetworksApi: "client.networks",
  TemplatesApi: "client.templates",
  Sandbox: "sandbox",
  SandboxFiles: "sandbox.files",
};

export const sdk = { ...published };
export const methods = new Set();
export const called = new Set();

// A call that the client makes of itself does not count.
function recording(name, original) {
  methods.add(name);
  return function (...args) {
    if (!new Error().stack.split("\n")[2].includes("/node_modules/")) called.add(name);
    return original.apply(this, args);
  };
}

function record(label, holder) {
  for (const [name, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
    const kind = descriptor.get ? "get" : "value";
    if (name !== "constructor" && typeof descriptor[kind] === "function") {
      Object.defineProperty(holder, name, { [kind]: recording(`${label}.${name}`, descriptor[kind]) });
    }
  }
}

for (const [name, exported] of Object.entries(published)) {
  if (typeof exported !== "function") continue;
  if (String(exported).startsWith("class")) {
    record(labels[name] ?? name, exported.prototype);
    record(name, exported);
  } else {
    sdk[name] = recording(`module.${name}`, exported);
  }
}

// Pairs of a method and its state, from the table in docs/compatibility.md.
export const listed = [];
const page = readFileSync(new URL("../../../docs/compatibility.md", import.meta.url), "utf8");
for (const [, on, names, state] of page.matchAll(/^\| `?([\w.]+)`? \|([^|]*)\|[^|]*\| (supported|differs|unsupported|local)\b/gm)) {
  for (const [, name] of names.matchAll(/`(\w+)`/g)) listed.push([`${on}.${name}`, state]);
}
