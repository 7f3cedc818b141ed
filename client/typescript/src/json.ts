// JSON that never rounds an integer. Node's own parser and printer do the work, and a large
// integer passes through them under a random mark that no program can guess.
import { randomUUID } from "node:crypto";

export type Json = null | boolean | number | bigint | string | Json[] | { [key: string]: Json };

const MAX_DEPTH = 256;
/** A message's envelope and params take two levels. */
const MAX_SENT_DEPTH = MAX_DEPTH - 2;
/** Converting digits takes more than linear time. */
const MAX_DIGITS = 100_000;
/** About what a key, a value or a container takes on the heap, beyond its text. */
const ITEM_BYTES = 64;
/** One character beyond Latin-1 makes V8 use two bytes for all of a string's. */
const CHAR_BYTES = 2;
const NUMBER = /-?\d+(\.\d+)?(e[+-]?\d+)?/iy;

/** Counts the items and finds the large integers, without building anything. */
function scan(text: string, maxDepth: number) {
  const integers: [start: number, end: number][] = [];
  let depth = 0;
  let items = 0;
  for (let at = 0; at < text.length; at++) {
    const char = text.charAt(at);
    if (char === '"') {
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
    } else if (char === "[" || char === "{") {
      items++;
      if (++depth > maxDepth) throw new RangeError(`it is nested more than ${maxDepth} deep`);
    } else if (char === "]" || char === "}") {
      depth--;
    } else if (char === "," || char === ":") {
      items++;
    } else if (char === "-" || (char >= "0" && char <= "9")) {
      NUMBER.lastIndex = at;
      const [token = char, fraction, exponent] = NUMBER.exec(text) ?? [];
      if (fraction || exponent) {
        if (!Number.isFinite(Number(token))) throw new RangeError("a float in it is infinite");
      } else if (Math.abs(Number(token)) > Number.MAX_SAFE_INTEGER) {
        if (token.length > MAX_DIGITS) {
          throw new RangeError(`an integer in it has more than ${MAX_DIGITS} digits`);
        }
        if (/^-?0/.test(token)) throw new SyntaxError("it is not JSON");
        integers.push([at, at + token.length]);
        items += Math.ceil(token.length / 4); // a bigint costs time more than memory
      }
      at += token.length - 1;
    }
  }
  return { integers, items };
}

/** Several times faster than a reviver. Every key is an own one, so even __proto__ is safe to set. */
function unmark(value: any, mark: string): Json {
  if (typeof value !== "object" || value === null) return value;
  if (Object.hasOwn(value, mark)) return BigInt(value[mark]);
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    value[key] = unmark(value[key], mark);
  }
  return value;
}

/**
 * An integer that a number can't hold exactly becomes a bigint. `reserve` is told the memory
 * that the value will take before any of it is built, and may throw.
 */
export function parse(text: string, reserve: (bytes: number) => void): Json {
  const { integers, items } = scan(text, MAX_DEPTH);
  reserve(text.length * CHAR_BYTES + items * ITEM_BYTES);
  const mark = randomUUID().slice(-12);
  let marked = "";
  let from = 0;
  for (const [start, end] of integers) {
    marked += `${text.slice(from, start)}{"${mark}":"${text.slice(start, end)}"}`;
    from = end;
  }
  try {
    const value = JSON.parse(marked + text.slice(from));
    return integers.length > 0 ? unmark(value, mark) : value;
  } catch {
    throw new SyntaxError("it is not JSON");
  }
}

/** Whether JSON would spell it as an integer, with last digits that may be made up. */
function isInexact(value: number): boolean {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) < 1e21;
}

function print(value: unknown, spellInexact: (value: number) => string): string {
  const mark = randomUUID();
  function replace(this: Record<string, unknown>, key: string, item: unknown): unknown {
    // `item` is what toJSON returned. Buffer has one, and an application may give BigInt one.
    if (typeof this[key] === "bigint" || Buffer.isBuffer(this[key])) item = this[key];
    if (typeof item === "bigint") return `${mark}${item}`;
    if (typeof item === "number") {
      if (!Number.isFinite(item)) throw new TypeError(`JSON has no ${item}`);
      return isInexact(item) ? mark + spellInexact(item) : item;
    }
    // JSON.stringify would make {} of these.
    if (item instanceof Promise) throw new TypeError("it holds a promise; await that first");
    if (typeof (item as Iterator<unknown> | null)?.next === "function") {
      throw new TypeError("it holds an iterator; make an array of that first");
    }
    if (item instanceof Map) return Object.fromEntries(item);
    if (item instanceof ArrayBuffer) item = new Uint8Array(item);
    if (item instanceof DataView)
      item = new Uint8Array(item.buffer, item.byteOffset, item.byteLength);
    if (item instanceof Set || ArrayBuffer.isView(item)) return Array.from(item as Set<unknown>);
    return item;
  }
  const parts = (JSON.stringify(value, replace) ?? "null").split(`"${mark}`);
  return parts.map((part, index) => (index === 0 ? part : part.replace('"', ""))).join("");
}

/** JSON.stringify for what a program made. A bigint is an integer, and a large number a float. */
export function stringify(value: unknown): string {
  return print(value, (float) => float.toExponential());
}

/** The text of a value that is to be sent. */
export function encode(value: unknown): string {
  const text = print(value, (inexact) => {
    throw new TypeError(`the number ${inexact} may have been rounded; give it as a bigint`);
  });
  scan(text, MAX_SENT_DEPTH);
  return text;
}

export function isObject(value: unknown): value is Record<string, Json> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
