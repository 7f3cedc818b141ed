// The data of one run or step: what crosses in pieces, and the bound on all that is held for it.
// The broker doesn't look inside a transfer, so everything here may be forged.
import { isUtf8 } from "node:buffer";
import { isObject, parse, type Json } from "./json.js";
import { ENVELOPE_BYTES } from "./protocol.js";

export interface Bounds {
  maxDataBytes: number;
  maxFiles: number;
}

/** What a piece takes beside its bytes, so that a flood of empty ones is bounded too. */
const PIECE_BYTES = 512;
const MAX_NAME_BYTES = 4096;

/** Ids never repeat, so a late read from a session's earlier step can't get this step's data. */
let lastOffer = 0;

/** A share of a run's bound, which is given back as a whole. */
export interface Claim {
  add(bytes: number): void;
  release(): void;
}

interface Pieces {
  pieces: Buffer[];
  claim: Claim;
}

function fromBase64(text: unknown): Buffer {
  if (typeof text === "string") {
    // Not Buffer.from, whose small buffers each keep a shared 8 KiB block alive.
    const bytes = Buffer.alloc(Buffer.byteLength(text, "base64"));
    bytes.write(text, "base64");
    // Node skips what isn't base64, where it could complain.
    if (bytes.toString("base64") === text) return bytes;
  }
  throw new Error("the data is not base64");
}

export class Transfers {
  readonly #bounds: Bounds;
  readonly #pieceBytes: number;
  readonly #offers = new Map<unknown, { rest: Buffer; claim: Claim }>();
  readonly #values = new Map<unknown, Pieces>();
  readonly #files = new Map<string, Pieces>();
  #held = 0;

  constructor(bounds: Bounds, messageBytes: number) {
    this.#bounds = bounds;
    this.#pieceBytes = Math.floor((messageBytes - ENVELOPE_BYTES) / 4) * 3;
  }

  claim(): Claim {
    const limit = this.#bounds.maxDataBytes;
    let claimed = 0;
    return {
      add: (bytes) => {
        if (this.#held + bytes > limit) {
          throw new Error(`the run's data would pass maxDataBytes, which is ${limit}`);
        }
        this.#held += bytes;
        claimed += bytes;
      },
      release: () => {
        this.#held -= claimed;
        claimed = 0;
      },
    };
  }

  /** Keeps bytes for the executor to read, and returns their id. */
  offer(bytes: Buffer, claim = this.claim()): number {
    this.#offers.set(++lastOffer, { rest: bytes, claim });
    return lastOffer;
  }

  /** Offers JSON text, and returns the handle that stands for it. */
  handle(text: string, claim?: Claim): string {
    const bytes = Buffer.from(text);
    claim?.add(bytes.length + PIECE_BYTES);
    return JSON.stringify({ $large: bytes.length, id: this.offer(bytes, claim) });
  }

  /** The result of a `transfer` request. */
  answer(params: Record<string, unknown> = {}): string | null {
    if ("read" in params) return this.#read(params.read);
    if (Number.isSafeInteger(params.write)) this.#append(this.#values, params.write, params.data);
    else if (typeof params.file === "string") this.addFile(params.file, params.data);
    else throw new Error("the transfer is of no known kind");
    return null;
  }

  addFile(name: string, data: unknown): void {
    const { maxFiles } = this.#bounds;
    if (
      Buffer.byteLength(name) > MAX_NAME_BYTES ||
      name.includes("\0") ||
      name.split("/").some((part) => ["", ".", ".."].includes(part))
    ) {
      throw new Error("a file's name is not a plain relative path");
    }
    if (!this.#files.has(name) && this.#files.size >= maxFiles) {
      throw new Error(`the run's files would pass maxFiles, which is ${maxFiles}`);
    }
    this.#append(this.#files, name, data, name.length);
  }

  files(): Map<string, Buffer> {
    return new Map([...this.#files].map(([name, { pieces }]) => [name, Buffer.concat(pieces)]));
  }

  /** The value that a handle stands for. Any other value is itself. */
  resolve(value: Json, claim: Claim): Json {
    if (!isObject(value) || !Object.hasOwn(value, "$large")) return value;
    const written = this.#values.get(value.id);
    this.#values.delete(value.id);
    written?.claim.release();
    const bytes = written && Buffer.concat(written.pieces);
    if (!bytes || bytes.length !== value.$large) throw new Error("its handle matches no transfer");
    if (!isUtf8(bytes)) throw new Error("it is not UTF-8");
    return parse(bytes.toString(), claim.add);
  }

  #read(id: unknown): string {
    const offer = this.#offers.get(id);
    if (!offer) throw new Error("nothing is offered under this id");
    const piece = offer.rest.subarray(0, this.#pieceBytes);
    offer.rest = offer.rest.subarray(piece.length);
    if (piece.length === 0) {
      offer.claim.release();
      this.#offers.delete(id);
    }
    return piece.toString("base64");
  }

  /** A refused piece takes the earlier ones with it, so that no part passes for the whole. */
  #append<Key>(all: Map<Key, Pieces>, key: Key, data: unknown, keyBytes = 0): void {
    const entry = all.get(key) ?? { pieces: [], claim: this.claim() };
    try {
      const piece = fromBase64(data);
      entry.claim.add(piece.length + PIECE_BYTES + keyBytes);
      entry.pieces.push(piece);
      all.set(key, entry);
    } catch (error) {
      entry.claim.release();
      all.delete(key);
      throw error;
    }
  }
}
