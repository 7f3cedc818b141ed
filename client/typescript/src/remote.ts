// A broker at a WebSocket address.
import { once } from "node:events";
import { WebSocket } from "ws";
import { GRACE_MS, onAbort, type Line, type Send } from "./connection.js";
import { SandboxError } from "./errors.js";
import { MAX_MESSAGE_BYTES } from "./protocol.js";

function explain(status = 0): string {
  if (status >= 300 && status < 400) return "a redirect, which is never followed";
  if (status === 401) return "the token is missing or wrong";
  if (status === 503) return "it has too many connections, or is shutting down";
  return "it is not a broker";
}

/** No message quotes the token, or more of the URL than its host, since either may be secret. */
export function remote(address: string, token: string | undefined) {
  const url = URL.canParse(address) ? new URL(address) : undefined;
  if (!url || !["ws:", "wss:"].includes(url.protocol)) {
    throw new TypeError("url must be an address that starts with ws:// or wss://");
  }
  const bearer = token?.trim();
  if (bearer !== undefined && !/^[ -~]+$/.test(bearer)) {
    throw new TypeError("token must be one line of printable ASCII");
  }
  return {
    async dial(line: Line): Promise<Send> {
      const socket = new WebSocket(url, {
        headers: bearer === undefined ? {} : { Authorization: `Bearer ${bearer}` },
        followRedirects: false,
        handshakeTimeout: GRACE_MS,
        maxPayload: MAX_MESSAGE_BYTES,
        perMessageDeflate: false,
      });
      const lost = (why: string) =>
        line.end(new SandboxError("BrokerError", `the broker at ${url.host} ${why}`));
      socket.on("upgrade", (response) => response.socket.unref());
      socket.on("message", (data) => line.receive(data.toString()));
      socket.on("unexpected-response", (_, { statusCode }) =>
        lost(`answered HTTP ${statusCode}: ${explain(statusCode)}`),
      );
      socket.on("error", (error: NodeJS.ErrnoException) =>
        lost(`can't be reached: ${error.message || error.code}`),
      );
      socket.on("close", (code) => lost(`hung up, with the close code ${code}`));
      onAbort(line.ended, () => socket.terminate());
      await once(socket, "open");
      return (text) => socket.send(text);
    },
    stop: async () => {},
  };
}
