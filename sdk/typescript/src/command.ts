import { StringDecoder } from "node:string_decoder";

import { ignore, only, type Payload, refuseUnknown, release, toArgv, toBytes, toPayload } from "./arguments.js";
import { ApiError, apiError, CommandError, ConnectionError, MayflyError, NotFoundError } from "./errors.js";
import { Decoder, Turns } from "./pieces.js";
import type { Lines, Transport } from "./transport.js";
import type { CallOptions, CommandLine, Content, ExecResult, Exit, Output, Schemas, SignalName } from "./types.js";

const COMMON = ["cwd", "env", "user", "timeout_ms", "stdin", "signal"] as const;
type CommonOptions = Pick<Schemas["ExecBody"], "cwd" | "env" | "user" | "timeout_ms"> & CallOptions;

export interface ExecOptions extends CommonOptions {
  /** Up to about 12 MiB. `stream` has no limit. */
  stdin?: string | Uint8Array | undefined;
  /** Throw a CommandError unless it exits with 0. */
  check?: boolean | undefined;
}

export interface StreamOptions extends CommonOptions {
  stdin?: Content | undefined;
  /** Leave stdin open for `write`, until `closeStdin`. */
  keep_stdin?: boolean | undefined;
}

export async function exec(transport: Transport, id: string, command: CommandLine, options: ExecOptions): Promise<ExecResult> {
  refuseUnknown(options, [...COMMON, "check"]);
  const { signal, check, stdin = "", ...rest } = options;
  const body = { ...rest, ...toArgv(command), stdin: toBytes(stdin).toString("base64"), encoding: "base64" as const };
  const { result: raw, exec_ms } = await transport.call("exec", { path: { id }, body, signal });
  const stdout_bytes = Buffer.from(raw.stdout, "base64");
  const stderr_bytes = Buffer.from(raw.stderr, "base64");
  // The limit may fall inside a character.
  const text = (bytes: Buffer) => (raw.truncated ? new StringDecoder().write(bytes) : bytes.toString());
  const result = { ...raw, stdout: text(stdout_bytes), stderr: text(stderr_bytes), stdout_bytes, stderr_bytes, exec_ms };
  if (check && result.exit_code !== 0) throw new CommandError(result);
  return result;
}

export async function stream(transport: Transport, id: string, command: CommandLine, options: StreamOptions): Promise<Command> {
  const { signal, stdin, keep_stdin = false, ...rest } = options;
  const input = stdin === undefined ? undefined : toPayload(stdin);
  try {
    refuseUnknown(options, [...COMMON, "keep_stdin"]);
    const body = { ...rest, ...toArgv(command), keep_stdin: keep_stdin || input !== undefined, encoding: "base64" as const, stream: true };
    return new Command(transport, id, await transport.lines("exec", { path: { id }, body, signal }), { input, keep_stdin, signal });
  } catch (error) {
    release(input);
    throw error;
  }
}

interface Inputs extends CallOptions {
  input: Payload | undefined;
  keep_stdin: boolean;
}

/** A running command. Iterate over it once for its output; leaving the loop early, or disposing of it, kills it. */
export class Command implements AsyncIterable<Output>, AsyncDisposable {
  readonly #transport: Transport;
  readonly #id: string;
  readonly #lines: Lines<Schemas["ExecFrame"]>;
  readonly #writes = new Turns();
  /** Aborted when the command is over, or is to be, with the reason. */
  readonly #over = new AbortController();
  readonly #ended = new Promise((resolve) => {
    this.#over.signal.addEventListener("abort", resolve);
  });
  #reading = false;
  /** The source of stdin has been closed from here, which it may report as a failure. */
  #released = false;
  #exit: Exit | undefined;

  constructor(transport: Transport, id: string, lines: Lines<Schemas["ExecFrame"]>, { input, keep_stdin, signal }: Inputs) {
    this.#transport = transport;
    this.#id = id;
    this.#lines = lines;
    const abort = () => {
      this.#end(signal?.reason);
    };
    signal?.addEventListener("abort", abort);
    void this.#ended.then(() => signal?.removeEventListener("abort", abort));
    if (input === undefined) return;
    // Whatever the source throws ends the command. It could be taken for the server's refusal, such as a NotFoundError.
    const watched = Buffer.isBuffer(input) ? input : this.#watch(input);
    this.#feed(watched, keep_stdin, this.#over.signal).catch(async (error: unknown) => {
      this.#released = true;
      release(input);
      // A command need not read all its input, but must not be left waiting for what will never come.
      if (!(await this.#wantsNoMore(error))) this.#end(error);
    });
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    if (this.#reading) throw new MayflyError("a command's output can be read only once, and before wait()");
    this.#reading = true;
    const { answer, frames } = this.#lines;
    const decoder = new Decoder();
    let unstarted: Pick<Exit, "error" | "errno"> = {};
    try {
      for await (const { stdout, stderr, error, errno, reason, exit_code, signal, timed_out = false, oom_killed = false } of frames) {
        if (stdout) yield decoder.decode("stdout", stdout);
        if (stderr) yield decoder.decode("stderr", stderr);
        if (reason) throw apiError({ message: error ?? reason, reason, request_id: answer.header("x-request-id") });
        if (error) unstarted = { error, errno };
        if (exit_code === undefined) continue;
        this.#exit = { exit_code, timed_out, oom_killed, ...(signal && { signal }), ...unstarted };
        break;
      }
      yield* decoder.end();
    } catch (error) {
      this.#end(error);
      throw this.#over.signal.reason;
    } finally {
      this.#end(new MayflyError("the command was killed, because its output was left unread"));
    }
  }

  /** Says how it ended. Unless a loop is reading its output, that is dropped. */
  async wait(): Promise<Exit> {
    if (!this.#reading) for await (const _ of this) ignore();
    await this.#ended;
    if (!this.#exit) throw this.#over.signal.reason;
    return this.#exit;
  }

  /** Writes to the stdin of a command that has `keep_stdin`. */
  async write(data: Content, options: CallOptions = {}): Promise<void> {
    await this.#feed(toPayload(data), true, only(options).signal);
  }

  async closeStdin(options: CallOptions = {}): Promise<void> {
    await this.#feed(Buffer.alloc(0), false, only(options).signal);
  }

  /** Signals its process group. */
  async signal(name: SignalName, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("exec-signal", { path: this.#path(), body: { signal: name }, ...only(options) });
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#end(new MayflyError("the command was killed, because it was disposed of"));
    return Promise.resolve();
  }

  #feed(payload: Payload, keep_open: boolean, signal: AbortSignal | undefined): Promise<void> {
    return this.#writes.take(() => this.#transport.call("exec-stdin", { path: this.#path(), query: { keep_open }, payload, signal }));
  }

  async *#watch(source: AsyncIterable<string | Uint8Array>): AsyncGenerator<string | Uint8Array, void> {
    try {
      yield* source;
    } catch (error) {
      if (!this.#released) this.#end(error);
      throw error;
    }
  }

  async #wantsNoMore(error: unknown): Promise<boolean> {
    // A refusal that comes in the middle of a body can be lost with its connection, so ask again.
    const refusal = error instanceof ConnectionError ? await this.#feed(Buffer.alloc(0), true, this.#over.signal).catch((again: unknown) => again) : error;
    return refusal instanceof NotFoundError || (refusal instanceof ApiError && refusal.errno === "EPIPE");
  }

  #path() {
    const exec_id = this.#lines.answer.header("x-exec-id");
    if (!exec_id) throw new NotFoundError({ message: "the command did not start; wait() says why", reason: "not_found" });
    return { id: this.#id, exec_id };
  }

  /** The first reason stands. Hanging up kills the command's whole tree. */
  #end(reason: unknown): void {
    this.#lines.answer.hangUp();
    this.#over.abort(reason);
  }
}
