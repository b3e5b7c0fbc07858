import { get } from "node:http";
import { text } from "node:stream/consumers";
import { URL } from "node:url";

import { sdk } from "./recorded.mjs";

export const shape = "s-1vcpu-1gb";
export const client = sdk.createClient();

// Has a sandbox destroyed when a test ends.
export function scoped(t, other) {
  t.after(() => other.destroy());
  return other;
}

export const output = async (of, script) => (await of.runCommand("sh", ["-c", script])).result.stdout;

export async function collect(iterable) {
  const all = [];
  for await (const item of iterable) all.push(item);
  return all;
}

// Gets a sandbox's URL. Node leaves names under localhost to the system's resolver.
export function visit(url) {
  const { host, port, pathname } = new URL(url);
  return new Promise((resolve, reject) => {
    get({ host: "127.0.0.1", port, path: pathname, headers: { host } }, (response) => resolve(text(response))).on("error", reject);
  });
}
