import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { Readable } from "node:stream";

import { toArchive, toPayload } from "./arguments.js";
import { ApiError, MayflyError } from "./errors.js";
import type { Answer } from "./exchange.js";
import { save } from "./save.js";
import { tar } from "./tar.js";
import type { Transport } from "./transport.js";
import type { Archive, CallOptions, Content, FileInfo, Schemas } from "./types.js";

const PERMISSIONS = 0o777;
const DEFAULT_READ_BYTES = 256 << 20;

export interface ReadOptions extends CallOptions {
  /** A larger file is an error, since the sandbox could otherwise fill this process's memory; 256 MiB if absent. */
  max_bytes?: number | undefined;
}

export interface WriteOptions extends CallOptions {
  /** Permission bits, such as 0o755. */
  mode?: number | undefined;
  /** The owner: a name or uid, optionally with :group. The image's USER, or root, if absent. */
  user?: string | undefined;
}

/** A sandbox's files. A path is absolute, or relative to the image's WORKDIR. */
export class Files {
  readonly #transport: Transport;
  readonly #id: string;

  constructor(transport: Transport, id: string) {
    this.#transport = transport;
    this.#id = id;
  }

  read(path: string, { max_bytes = DEFAULT_READ_BYTES, ...options }: ReadOptions = {}): Promise<Buffer> {
    const tooLarge = () => new MayflyError(`${path} has over ${max_bytes} bytes; raise max_bytes, or use stream or download`);
    return this.#transport.bytes("download", this.#at(path, options), max_bytes, tooLarge);
  }

  /** Reads UTF-8. */
  async readText(path: string, options: ReadOptions = {}): Promise<string> {
    return (await this.read(path, options)).toString();
  }

  /** The stream ends only if all of the file came. */
  async stream(path: string, options: CallOptions = {}): Promise<Readable> {
    return readable(await this.#transport.open("download", this.#at(path, options)));
  }

  /** Writes a file, whole or not at all, and makes its parents. */
  async write(path: string, content: Content, { mode, ...options }: WriteOptions = {}): Promise<Schemas["Upload"]> {
    return this.#transport.call("upload", { ...this.#at(path, { ...options, mode: mode?.toString(8) }), payload: toPayload(content) });
  }

  /** Copies a local file to `path`, or a local directory's contents into it, with their permission bits. */
  async upload(localPath: string, path: string, options: WriteOptions = {}): Promise<Schemas["Upload"]> {
    const local = await stat(localPath);
    if (local.isDirectory()) return this.uploadArchive(tar(localPath), path, options);
    return this.write(path, createReadStream(localPath), { ...options, mode: options.mode ?? local.mode & PERMISSIONS });
  }

  /** Copies a file out, whole or not at all. A new file has its permission bits, less the umask. */
  async download(path: string, localPath: string, options: CallOptions = {}): Promise<void> {
    const answer = await this.#transport.open("download", this.#at(path, options));
    await save(answer, localPath, parseInt(answer.header("x-file-mode") ?? "644", 8));
  }

  /** A directory's contents as tar. The sandbox wrote it, so extract it as you would a stranger's. */
  async downloadArchive(dir: string, options: CallOptions = {}): Promise<Readable> {
    return readable(await this.#transport.open("download-archive", this.#at(dir, options)));
  }

  /** Extracts a tar archive into a directory, which it makes. */
  async uploadArchive(archive: Archive, dir: string, options: Omit<WriteOptions, "mode"> = {}): Promise<Schemas["Upload"]> {
    return this.#transport.call("upload-archive", { ...this.#at(dir, options), payload: toArchive(archive) });
  }

  /** Describes a file, or a link itself. */
  stat(path: string, options: CallOptions = {}): Promise<FileInfo> {
    return this.#transport.call("stat", this.#at(path, options));
  }

  async exists(path: string, options: CallOptions = {}): Promise<boolean> {
    try {
      await this.stat(path, options);
      return true;
    } catch (error) {
      if (error instanceof ApiError && (error.errno === "ENOENT" || error.errno === "ENOTDIR")) return false;
      throw error;
    }
  }

  /** Lists a directory, by name. */
  list(dir: string, options: CallOptions = {}): Promise<FileInfo[]> {
    return this.#transport.list("list-files", this.#at(dir, options));
  }

  /** Makes a directory and its parents, unless it exists. */
  mkdir(dir: string, { mode, ...options }: WriteOptions = {}): Promise<FileInfo> {
    return this.#transport.call("mkdir", this.#at(dir, { ...options, mode: mode?.toString(8) }));
  }

  /** Removes a file, a link or an empty directory, or with `recursive` a tree. */
  async remove(path: string, options: CallOptions & { recursive?: boolean } = {}): Promise<void> {
    await this.#transport.call("remove", this.#at(path, options));
  }

  #at<T extends CallOptions>(path: string, { signal, ...query }: T) {
    return { path: { id: this.#id }, query: { ...query, path, permissive: true }, signal };
  }
}

function readable(answer: Answer): Readable {
  const chunks = answer.chunks();
  return new Readable({
    read() {
      chunks.next().then(
        ({ done, value }) => this.push(done ? null : value),
        (error: unknown) => this.destroy(error as Error),
      );
    },
    destroy(error, done) {
      answer.hangUp();
      done(error);
    },
  });
}
