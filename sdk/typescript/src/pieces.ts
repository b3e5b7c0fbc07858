// What commands and processes share in their input and output.
import { StringDecoder } from "node:string_decoder";

import { ignore } from "./arguments.js";
import type { Output } from "./types.js";

/** Makes text of each stream's pieces, without splitting a character. */
export class Decoder {
  readonly #streams = new Map<Output["stream"], StringDecoder>();

  decode(stream: Output["stream"], base64: string): Output {
    const decoder = this.#streams.get(stream) ?? new StringDecoder();
    this.#streams.set(stream, decoder);
    const bytes = Buffer.from(base64, "base64");
    return { stream, bytes, text: decoder.write(bytes) };
  }

  /** Gives a replacement for each character that was never finished. */
  end(): Output[] {
    return [...this.#streams].map(([stream, decoder]) => ({ stream, bytes: Buffer.alloc(0), text: decoder.end() })).filter(({ text }) => text);
  }
}

/** Keeps writes in the order of their calls, whether or not each is awaited. */
export class Turns {
  #last: Promise<unknown> = Promise.resolve();

  async take(work: () => Promise<unknown>): Promise<void> {
    const turn = this.#last.then(work);
    this.#last = turn.catch(ignore); // its own caller is told
    await turn;
  }
}
