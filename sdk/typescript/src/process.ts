import { only, refuseUnknown, toBytes } from "./arguments.js";
import { apiError, ConnectionError, RequestTimeoutError } from "./errors.js";
import { Decoder, Turns } from "./pieces.js";
import { backOff, type Transport } from "./transport.js";
import type { CallOptions, Output, ProcessInfo, Schemas, SignalName } from "./types.js";

const MAX_INPUT_BYTES = 8 << 20;

export type SpawnOptions = Omit<Schemas["ProcessBody"], "cmd" | "args"> & CallOptions;

export interface ProcessOutput extends Output {
  /** Give it as `after` to go on from here. */
  seq: number;
}

/** A background task. It belongs to its sandbox, and goes on through pauses and forks, and when the client has gone. */
export class Process {
  readonly id: string;
  /** As of the last `refresh`, `wait` or `stop`. */
  info: ProcessInfo;
  readonly #transport: Transport;
  readonly #path: { id: string; process_id: string };
  readonly #writes = new Turns();

  constructor(transport: Transport, sandboxId: string, info: ProcessInfo) {
    this.id = info.process_id;
    this.info = info;
    this.#transport = transport;
    this.#path = { id: sandboxId, process_id: this.id };
  }

  async refresh(options: CallOptions = {}): Promise<ProcessInfo> {
    return (this.info = await this.#transport.call("get-process", { path: this.#path, ...only(options) }));
  }

  /** Waits for as long as it takes. The scope `tree` waits for all that it started too. */
  async wait(options: CallOptions & { scope?: "leader" | "tree" } = {}): Promise<ProcessInfo> {
    refuseUnknown(options, ["scope", "signal"]);
    const { signal, scope } = options;
    for (;;) {
      try {
        return (this.info = await this.#transport.call("wait-for-process", { path: this.#path, query: { scope }, signal }));
      } catch (error) {
        if (!(error instanceof RequestTimeoutError)) throw error;
      }
    }
  }

  /** Replays its output, and follows it to the exit, also over a broken connection. Leaving the loop leaves it running. */
  async *output(options: CallOptions & { after?: number } = {}): AsyncGenerator<ProcessOutput, void> {
    refuseUnknown(options, ["after", "signal"]);
    const decoder = new Decoder();
    let after = options.after ?? 0;
    for (let failures = 0; ; ) {
      const { answer, frames } = await this.#transport.lines("follow-process", { path: this.#path, query: { after }, signal: options.signal });
      try {
        for await (const frame of frames) {
          failures = 0;
          if (frame.type === "data") {
            after = frame.seq ?? after;
            yield { ...decoder.decode(frame.stream ?? "stdout", frame.data_base64 ?? ""), seq: after };
          } else if (frame.type === "exit") {
            yield* decoder.end().map((rest) => ({ ...rest, seq: after }));
            return;
          } else if (frame.type === "error") {
            const { error: message = "the output ended", reason = "internal", oldest_available_seq: oldest_seq } = frame;
            throw apiError({ message, reason, oldest_seq, request_id: answer.header("x-request-id") });
          }
        }
      } catch (error) {
        if (!(error instanceof ConnectionError) || failures++ >= this.#transport.retries) throw error;
      }
      await backOff(failures, options.signal);
    }
  }

  /** Writes to its stdin or its terminal. */
  async write(data: string | Uint8Array, options: CallOptions = {}): Promise<void> {
    const { signal } = only(options);
    const bytes = toBytes(data);
    await this.#writes.take(async () => {
      for (let at = 0; at < bytes.length; at += MAX_INPUT_BYTES) {
        const body = { data_base64: bytes.toString("base64", at, at + MAX_INPUT_BYTES) };
        await this.#transport.call("process-input", { path: this.#path, body, signal });
      }
    });
  }

  async closeStdin(options: CallOptions = {}): Promise<void> {
    const { signal } = only(options);
    await this.#writes.take(() => this.#transport.call("close-process-stdin", { path: this.#path, signal }));
  }

  /** Signals its group, or the group that has its terminal. */
  async signal(name: SignalName, options: CallOptions = {}): Promise<void> {
    await this.#transport.call("signal-process", { path: this.#path, body: { signal: name }, ...only(options) });
  }

  /** Sets the size of its terminal. */
  async resize({ signal, ...body }: Schemas["TerminalSize"] & CallOptions): Promise<void> {
    await this.#transport.call("resize-process", { path: this.#path, body, signal });
  }

  /** Sends SIGTERM to all that it started, and SIGKILL after `grace_ms`, which is 1000 if absent. */
  async stop({ signal, ...query }: CallOptions & { grace_ms?: number } = {}): Promise<ProcessInfo> {
    return (this.info = await this.#transport.call("stop-process", { path: this.#path, query, signal }));
  }
}
