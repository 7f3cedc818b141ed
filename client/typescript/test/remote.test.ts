// A broker at a WebSocket address, and servers that are not what they should be.
import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { Sandbox } from "glovebox-sandbox";
import { WebSocketServer } from "ws";
import { folder, gate, open, serve } from "./support.js";

async function listen(t: TestContext, server: Server): Promise<string> {
  t.after(() => server.close());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `ws://127.0.0.1:${(server.address() as AddressInfo).port}/`;
}

test("the token lets in, also as a file holds it, and no error shows it", async (t) => {
  const file = join(folder(t), "token");
  writeFileSync(file, "right-secret-0123456789\n", { mode: 0o600 });
  const { url } = await serve(t, ["--token-file", file]);
  const token = "\ufeffright-secret-0123456789\r\n";
  assert.equal((await open(t, { url, token }).run("1")).value, 1);
  const discreet = (pattern: RegExp) => (error: Error) =>
    pattern.test(error.message) && !error.stack?.includes("secret");
  await assert.rejects(open(t, { url }).run("1"), discreet(/401/));
  await assert.rejects(
    open(t, { url: `${url}?secret`, token: "secret" }).run("1"),
    discreet(/401/),
  );
  assert.throws(() => new Sandbox({ url, token: "secret\r\nX: y" }), discreet(/one line/));
  assert.throws(() => new Sandbox({ url: "secret:8080" }), discreet(/ws:\/\//));
});

test("a redirect is never followed", async (t) => {
  let reached = 0;
  const elsewhere = await listen(
    t,
    createServer((_, response) => response.end(`${++reached}`)),
  );
  const url = await listen(
    t,
    createServer((_, response) => response.writeHead(307, { Location: elsewhere }).end()),
  );
  await assert.rejects(open(t, { url, token: "secret" }).run("1"), /307: a redirect/);
  assert.equal(reached, 0);
});

test("a signal ends the wait for a server that never answers", async (t) => {
  const controller = new AbortController();
  const url = await listen(
    t,
    createServer(() => controller.abort()),
  );
  await assert.rejects(open(t, { url }).run("1", { signal: controller.signal }), {
    kind: "Cancelled",
  });
});

test("a server that speaks something else is an error, not a crash", async (t) => {
  let reply: (id: string) => string;
  const server = createServer();
  new WebSocketServer({ server }).on("connection", (socket) =>
    socket.on("message", (data) => socket.send(reply(JSON.parse(`${data}`).id))),
  );
  const sandbox = open(t, { url: await listen(t, server) });
  for (reply of [
    () => "<html>",
    () => "null",
    (id: string) => JSON.stringify({ id, result: { protocol_version: 2 } }),
  ]) {
    await assert.rejects(sandbox.run("1"), { kind: "BrokerError" });
  }
});

test("a lost run is not repeated, and the next run connects again", async (t) => {
  const first = await serve(t);
  let calls = 0;
  const stop = () => (calls++, first.stop(), gate().passed);
  const sandbox = open(t, { url: first.url, tools: { stop: { run: stop } } });
  await Promise.all([sandbox.run("1"), sandbox.run("2")]);
  await assert.rejects(sandbox.run("stop()"), { kind: "BrokerError" });
  await first.stop();
  await serve(t, [], first.port);
  assert.deepEqual([(await sandbox.run("3")).value, calls], [3, 1]);
});

test("a run can lower the sandbox's limits, and not raise them", async (t) => {
  const { url } = await serve(t);
  const sandbox = open(t, { url, tools: { act: { run: () => 1 } }, limits: { max_tool_calls: 1 } });
  const tooMany = { kind: "TooManyToolCalls" };
  assert.equal((await sandbox.describe()).limits.max_tool_calls, 1);
  await assert.rejects(sandbox.run("act(), act()", { limits: { max_tool_calls: 5 } }), tooMany);
  await assert.rejects(sandbox.run("act()", { limits: { max_tool_calls: 0 } }), tooMany);
  const session = await sandbox.session();
  await assert.rejects(session.run("act(), act()", { limits: { max_tool_calls: 5 } }), tooMany);
});
