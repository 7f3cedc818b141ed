// Drives the broker named by the first argument with vscode-jsonrpc, and prints what it saw as JSON.
import { spawn } from "node:child_process";
import { once } from "node:events";
import rpc from "vscode-jsonrpc/node";

const broker = spawn(process.argv[2], ["serve", "--stdio"], { stdio: ["pipe", "pipe", "inherit"] });
const closed = once(broker, "close");
const connection = rpc.createMessageConnection(broker.stdout, broker.stdin);
const seen = { streamed: "" };

connection.onRequest("call_tool", ({ tool, args }) => {
  if (tool === "echo") return args;
  if (tool === "nothing") return undefined;
  throw new rpc.ResponseError(7, "no such thing");
});
connection.onNotification("output", ({ text }) => (seen.streamed += text));
connection.listen();

const code = `
import asyncio
texts = [str(i) + "é€😀" * 9000 for i in range(20)]
answers = await asyncio.gather(*(call_tool_async("echo", {"text": text}) for text in texts))
print([answer["text"] for answer in answers] == texts, greeting)
[call_tool("nothing"), call_tool({"tool": "other", "args": {}})]
`;
seen.description = await connection.sendRequest("describe");
seen.result = await connection.sendRequest("execute", {
  code,
  inputs: { greeting: "héllo 😀" },
  stream: true,
});
seen.error = await connection
  .sendRequest("execute", { code: "while True: pass", limits: { timeout_ms: 50 } })
  .catch((error) => error.code);

connection.end();
[seen.status] = await closed;
console.log(JSON.stringify(seen));
