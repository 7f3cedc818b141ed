// An orchestrator on the raw protocol, with no dependency: node examples/orchestrator.mjs
import { spawn } from "node:child_process";

const prices = new Map([["tea", 2.5], ["cake", 4.25]]);
const tools = new Map([
  ["price", ({ item }) => {
    // Arguments come from untrusted code. A Map has no inherited keys for them to name.
    if (!prices.has(item)) throw new Error("no such item");
    return prices.get(item);
  }],
]);

const code = `
for item in basket:
    try:
        print(item, price(item=item))
    except ToolError as error:
        print(item, "-", error.message)
2 * price(item="tea")
`;

const broker = spawn(process.env.GLOVEBOX_BROKER ?? "glovebox", ["serve", "--stdio"], {
  stdio: ["pipe", "pipe", "inherit"],
});

function send(message) {
  const body = JSON.stringify({ jsonrpc: "2.0", ...message });
  broker.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
}

async function* messages(stream) {
  let buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    buffer = Buffer.concat([buffer, chunk]);
    for (let blank; (blank = buffer.indexOf("\r\n\r\n")) >= 0; ) {
      const length = Number(/Content-Length: (\d+)/.exec(buffer.toString("ascii", 0, blank))[1]);
      const end = blank + 4 + length;
      if (buffer.length < end) break;
      yield JSON.parse(buffer.toString("utf8", blank + 4, end));
      buffer = buffer.subarray(end);
    }
  }
}

async function answer({ id, params }) {
  try {
    send({ id, result: (await tools.get(params.tool)(params.args)) ?? null });
  } catch (error) {
    send({ id, error: { code: -32000, message: error.message } });
  }
}

async function execute(params) {
  send({ id: 1, method: "execute", params });
  for await (const message of messages(broker.stdout)) {
    if (message.method === "call_tool") answer(message); // not awaited, so calls overlap
    else if (message.error) throw new Error(`${message.error.code}: ${message.error.message}`);
    else return message.result;
  }
  throw new Error("the broker exited");
}

const inputs = { basket: ["tea", "cake", "crème brûlée"] };
const result = await execute({ code, inputs, tools: [...tools.keys()] });
broker.stdin.end();
if (result.status !== "completed") throw new Error(result.error.traceback);
console.log(`${result.stdout}value: ${result.value}`);
