import type { components } from "./generated/schema.js";

/** Every type of the REST API, by its name in the OpenAPI file. */
export type Schemas = components["schemas"];

/** Why the server refused or failed. A newer server may give others. */
export type Reason = Schemas["Failure"]["reason"];
export type SignalName = Schemas["SignalRequest"]["signal"];
export type SandboxInfo = Schemas["Sandbox"];
export type ProcessInfo = Schemas["Process"];
export type FileInfo = Schemas["FileInfo"];
export type Program = Schemas["Program"];
export type Verdict = Schemas["Verdict"];
export type Template = Schemas["Template"];

export interface CallOptions {
  /** Aborting hangs up, and the call rejects with the signal's reason. */
  signal?: AbortSignal | undefined;
}

export interface Repeatable extends CallOptions {
  /** Calls with one key have their effect once. Each call has a new key unless it is given one. */
  idempotency_key?: string | undefined;
}

export interface FeedOptions extends CallOptions {
  /** The most items to give; all if absent. */
  limit?: number | undefined;
}

export interface Period extends CallOptions {
  /** A string is a time in RFC 3339, or a date, which is UTC's. */
  from?: Date | string | undefined;
  /** It is not included; now if absent. */
  to?: Date | string | undefined;
}

export interface SeriesOptions extends Period {
  bucket?: Schemas["UsageReport"]["bucket"] | undefined;
}

/** Text is sent as UTF-8. Node's streams and the web's are async iterables. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/** The bytes of a tar archive. */
export type Archive = Uint8Array | AsyncIterable<Uint8Array>;

/** A program and its arguments, or a line for `/bin/sh -c`. */
export type CommandLine = string | readonly string[];

/** A piece of what a command or a process printed. */
export interface Output {
  stream: "stdout" | "stderr" | "pty";
  bytes: Buffer;
  /** As UTF-8. A character that is split between pieces is in the later one. */
  text: string;
}

/** How a command ended. */
export type Exit = Omit<Schemas["ExecResult"], "stdout" | "stderr" | "truncated">;

export interface ExecResult extends Exit {
  /** As UTF-8, with anything else replaced. */
  stdout: string;
  stderr: string;
  stdout_bytes: Buffer;
  stderr_bytes: Buffer;
  /** stdout or stderr passed 1 MiB and was cut. `stream` has no limit. */
  truncated: boolean;
  exec_ms: number;
}
