import type { Socket } from "node:net";
import { Duplex } from "node:stream";

import { refuseUnknown, toArgv } from "./arguments.js";
import type { Transport } from "./transport.js";
import type { CallOptions, CommandLine, Schemas } from "./types.js";

const INPUT = 0;
const RESIZE = 1;
const MAX_FRAME_BYTES = 32 << 10;

export interface ShellOptions extends Pick<Schemas["ProcessBody"], "cwd" | "env" | "user">, CallOptions {
  /** A login shell if absent. */
  command?: CommandLine | undefined;
  rows?: number | undefined;
  cols?: number | undefined;
}

export async function openShell(transport: Transport, id: string, options: ShellOptions): Promise<Shell> {
  refuseUnknown(options, ["command", "cwd", "env", "user", "rows", "cols", "signal"]);
  const { command, env = {}, signal, ...rest } = options;
  const argv = command === undefined ? undefined : toArgv(command);
  const query = { ...rest, cmd: argv?.cmd, arg: argv?.args, env: Object.entries(env).map((pair) => pair.join("=")) };
  const { answer, socket } = await transport.upgrade("shell", { path: { id }, query, signal });
  return new Shell(socket, answer.header("x-process-id") ?? "");
}

/** A terminal: write what is typed, and read what it shows. It ends with its program, and `destroy` hangs it up. */
export class Shell extends Duplex {
  readonly #socket: Socket;

  constructor(
    socket: Socket,
    /** Names it among the sandbox's processes, whose record has its exit code. */
    readonly process_id: string,
  ) {
    super({ allowHalfOpen: false });
    this.#socket = socket;
    socket.on("data", (chunk) => this.push(chunk) || socket.pause());
    socket.on("end", () => this.push(null));
    socket.on("error", (error) => this.destroy(error));
  }

  resize({ rows, cols }: { rows: number; cols: number }): void {
    const size = Buffer.alloc(4);
    size.writeUInt16BE(rows);
    size.writeUInt16BE(cols, 2);
    if (this.#socket.writable) this.#socket.write(frame(RESIZE, size));
  }

  override _read(): void {
    this.#socket.resume();
  }

  override _write(chunk: Buffer, _: unknown, done: (error?: Error | null) => void): void {
    const frames = [];
    for (let at = 0; at < chunk.length; at += MAX_FRAME_BYTES) frames.push(frame(INPUT, chunk.subarray(at, at + MAX_FRAME_BYTES)));
    // What is typed after the program's exit goes nowhere, as in any terminal.
    if (this.#socket.writable) this.#socket.write(Buffer.concat(frames), done);
    else done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#socket.destroy();
    done(error);
  }
}

function frame(type: number, payload: Buffer): Buffer {
  const head = Buffer.of(type, 0, 0, 0, 0);
  head.writeUInt32BE(payload.length, 1);
  return Buffer.concat([head, payload]);
}
