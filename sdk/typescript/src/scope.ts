// What ties sandboxes to a block of code, and to the life of this process.
import { ignore } from "./arguments.js";
import { MayflyError } from "./errors.js";
import { Turns } from "./pieces.js";

export const LEASE_MINUTES = 10;
const RENEW_EVERY_MS = 60_000;
const RENEWAL_TIMEOUT_MS = 30_000;

/** Puts off a sandbox's timeout while this process lives. If it is killed, the server destroys the sandbox. */
export class Lease {
  #timer: NodeJS.Timeout | undefined;
  readonly #turns = new Turns();

  constructor(renew: (signal: AbortSignal) => Promise<unknown>) {
    this.#timer = setInterval(() => {
      // Nine more renewals come before the lease runs out.
      this.#turns.take(async () => this.held && renew(AbortSignal.timeout(RENEWAL_TIMEOUT_MS))).catch(ignore);
    }, RENEW_EVERY_MS).unref();
  }

  get held(): boolean {
    return this.#timer !== undefined;
  }

  /** Ends the lease once another timeout has been set, which no renewal can then undo. */
  async replace(setTimeout: () => Promise<unknown>): Promise<void> {
    await this.#turns.take(async () => {
      await setTimeout();
      this.end();
    });
  }

  end(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}

interface Member {
  destroy(): Promise<void>;
}

/** A sandbox and its forks, which are destroyed together. */
export class Scope {
  readonly members = new Set<Member>();
  /** The ids of all that have ever been members. */
  readonly joined = new Set<string>();
  readonly #changes = new Set<Promise<unknown>>();
  #closed = false;

  /** Runs a call that adds or removes members, so that `close` waits for it. */
  async change<T>(call: () => Promise<T>): Promise<T> {
    if (this.#closed) throw new MayflyError("the sandbox's scope has ended");
    const pending = call();
    this.#changes.add(pending);
    try {
      return await pending;
    } finally {
      this.#changes.delete(pending);
    }
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#changes);
    for (const outcome of await Promise.allSettled([...this.members].map((member) => member.destroy()))) {
      if (outcome.status === "rejected") throw outcome.reason;
    }
  }
}
