// Checks on what plain JavaScript may pass, where a slip would otherwise go unnoticed.
import { Readable } from "node:stream";

import type { Archive, CallOptions, CommandLine, Content, Period } from "./types.js";

const plain = (name: string) => name.replaceAll("_", "").toLowerCase();

/** The server ignores some fields that it does not know, so a misspelt `egress` would leave a sandbox open. */
export function refuseUnknown(options: object, known: readonly string[]): void {
  for (const name of Object.keys(options)) {
    if (known.includes(name)) continue;
    const meant = known.find((one) => plain(one) === plain(name));
    const hint = meant ? `; did you mean ${meant}?` : known.length > 0 ? `; the call takes ${known.join(", ")}` : "";
    throw new TypeError(`unknown option ${JSON.stringify(name)}${hint}`);
  }
}

/** For a call that has no option of its own. */
export function only(options: CallOptions): CallOptions {
  refuseUnknown(options, ["signal"]);
  return options;
}

/** Refuses what JSON would silently turn into null or {}. */
export function toJson(body: unknown): string {
  return JSON.stringify(body, (key, value: unknown) => {
    if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${key} is ${value}; give a finite number`);
    if (value instanceof Map || value instanceof Set || value instanceof Promise) {
      throw new TypeError(`${key || "an option"} is a ${value.constructor.name}; give an array or a plain object`);
    }
    return value;
  });
}

export function toSegment(name: string, value: unknown): string {
  // Dots alone would name another route.
  if (typeof value === "number" || (typeof value === "string" && /[^.]/.test(value))) return encodeURIComponent(value);
  throw new TypeError(`${name} must be an id or a name, and is ${typeof value === "string" ? JSON.stringify(value) : typeof value}`);
}

/** One that fell away would leave an operator acting on its own account. */
export function toAccount(id: unknown): string {
  if (typeof id === "string" && /^[!-~]+$/.test(id)) return id;
  throw new TypeError(`the account must be an id, and is ${typeof id === "string" ? JSON.stringify(id) : typeof id}`);
}

export function during<T extends Period>({ signal, from, to, ...rest }: T) {
  const text = (name: string, moment: Period["from"]) => {
    if (!(moment instanceof Date)) return moment;
    if (Number.isNaN(moment.getTime())) throw new TypeError(`${name} is an invalid Date`);
    return moment.toISOString();
  };
  return { query: { ...rest, from: text("from", from), to: text("to", to) }, signal };
}

export function toArgv(command: CommandLine): { cmd: string; args: string[] } {
  if (typeof command === "string") return { cmd: "/bin/sh", args: ["-c", "--", command] };
  const [cmd, ...args] = Array.isArray(command) ? (command as unknown[]) : [];
  if (typeof cmd !== "string" || !args.every((arg) => typeof arg === "string")) {
    throw new TypeError("a command is a string for the shell, or an array of strings that begins with a program");
  }
  return { cmd, args };
}

export function toBytes(data: string | Uint8Array): Buffer {
  if (typeof data === "string") return Buffer.from(data);
  if (ArrayBuffer.isView(data)) return Buffer.from(data.buffer, data.byteOffset, data.byteLength);
  throw new TypeError("give a string or a Uint8Array, or where a stream is taken, an async iterable of those");
}

/** A body that can be sent again, or one that cannot. */
export type Payload = Buffer | AsyncIterable<string | Uint8Array>;

/** Call it before any await: a stream must neither throw nor flow until its connection is made. */
export function toPayload(content: Content): Payload {
  const isStream = (value: unknown): value is AsyncIterable<unknown> => Symbol.asyncIterator in Object(value);
  if (!isStream(content)) return toBytes(content);
  if (content instanceof Readable) content.on("error", ignore).on("readable", ignore); // reading it throws that error
  return content;
}

export function toArchive(archive: Archive): Payload {
  if (typeof archive === "string") throw new TypeError("give a tar archive's bytes or a stream of them, not a path");
  return toPayload(archive);
}

/** Closes a stream that will be read no further. */
export function release(payload: Payload | undefined): void {
  if (payload instanceof Readable) payload.destroy();
}

export function ignore(): void {
  // Its callers say why there is nothing to do.
}
