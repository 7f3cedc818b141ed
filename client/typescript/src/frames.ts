// Content-Length frames, on the broker's pipes and on its Unix socket.
import type { Readable, Writable } from "node:stream";
import type { Line, Send } from "./connection.js";
import { SandboxError } from "./errors.js";
import { MAX_MESSAGE_BYTES } from "./protocol.js";

const HEADER = /^Content-Length: (\d{1,9})\r\n\r\n/;
const MAX_HEADER_BYTES = 32;

export function frame(line: Line, input: Readable, output: Writable): Send {
  let chunks: Buffer[] = [];
  let held = 0;
  let needed = 0; // so that a long frame is joined once, not at every chunk
  input.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    if (held < needed) return;
    let bytes = Buffer.concat(chunks);
    for (;;) {
      const header = HEADER.exec(bytes.toString("latin1", 0, MAX_HEADER_BYTES));
      if (header ? Number(header[1]) > MAX_MESSAGE_BYTES : bytes.length >= MAX_HEADER_BYTES) {
        input.destroy();
        return line.end(new SandboxError("BrokerError", "the broker sent a bad frame header"));
      }
      needed = header ? header[0].length + Number(header[1]) : 0;
      if (!header || bytes.length < needed) break;
      line.receive(bytes.toString("utf8", header[0].length, needed));
      bytes = bytes.subarray(needed);
    }
    chunks = [bytes];
    held = bytes.length;
  });
  return (text) => output.write(`Content-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`);
}
