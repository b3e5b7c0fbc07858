// Writes a local directory in GNU tar's format, which Node has no module for.
import { createReadStream, type Stats } from "node:fs";
import { lstat, readdir, readlink } from "node:fs/promises";

import { MayflyError } from "./errors.js";

const BLOCK = 512;
const MAX_NAME = 100;
const TYPES = { file: "0", symlink: "2", directory: "5", longLink: "K", longName: "L" };
const NONE = Buffer.alloc(0);
const SLASH = Buffer.from("/");

/** Files, directories and symbolic links, which are not followed. Names stay bytes. */
export async function* tar(dir: string): AsyncGenerator<Buffer, void> {
  yield* entries(Buffer.from(dir + "/"), NONE);
  yield Buffer.alloc(2 * BLOCK);
}

async function* entries(root: Buffer, prefix: Buffer): AsyncGenerator<Buffer, void> {
  for (const base of await readdir(Buffer.concat([root, prefix]), "buffer")) {
    const name = Buffer.concat([prefix, base]);
    const path = Buffer.concat([root, name]);
    const stats = await lstat(path);
    if (stats.isDirectory()) {
      yield header(TYPES.directory, name, 0, stats);
      yield* entries(root, Buffer.concat([name, SLASH]));
    } else if (stats.isSymbolicLink()) {
      yield header(TYPES.symlink, name, 0, stats, await readlink(path, "buffer"));
    } else if (stats.isFile()) {
      yield header(TYPES.file, name, stats.size, stats);
      yield* content(path, stats.size);
    }
  }
}

async function* content(path: Buffer, size: number): AsyncGenerator<Buffer, void> {
  if (size === 0) return;
  const file = createReadStream(path, { end: size - 1 });
  yield* file;
  if (file.bytesRead < size) throw new MayflyError(`${path.toString()} shrank while it was being sent; upload it again`);
  yield padding(size);
}

const padding = (size: number) => Buffer.alloc((BLOCK - (size % BLOCK)) % BLOCK);

function header(type: string, name: Buffer, size: number, stats: Stats, link: Buffer = NONE): Buffer {
  const block = Buffer.alloc(BLOCK);
  const octal = (at: number, digits: number, value: number) => block.write(value.toString(8).padStart(digits, "0"), at);
  // The first bit marks a number as binary, which has room for any.
  const binary = (at: number, value: number) => block.fill(0x80, at, at + 1).writeUIntBE(value, at + 6, 6);
  name.copy(block, 0, 0, MAX_NAME);
  octal(100, 7, stats.mode & 0o777);
  binary(124, size);
  binary(136, Math.max(0, Math.floor(stats.mtimeMs / 1000)));
  block.write(" ".repeat(8) + type, 148); // the checksum counts its own place as spaces
  link.copy(block, 157, 0, MAX_NAME);
  block.write("ustar  ", 257);
  octal(148, 7, block.reduce((sum, byte) => sum + byte));

  const long = (kind: string, text: Buffer) =>
    text.length > MAX_NAME ? [header(kind, Buffer.from("././@LongLink"), text.length, stats), text, padding(text.length)] : [];
  return Buffer.concat([...long(TYPES.longLink, link), ...long(TYPES.longName, name), block]);
}
