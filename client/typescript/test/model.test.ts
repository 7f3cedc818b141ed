// The prompt, the report, and an agent made of them with the Vercel AI SDK.
import assert from "node:assert/strict";
import { test } from "node:test";
import { generateText, stepCountIs, tool as aiTool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { report, tool, type Sandbox } from "glovebox-sandbox";
import { z } from "zod";
import { open } from "./support.js";

const price = tool({
  description: "The price of an item, in euros.",
  parameters: z.object({ item: z.enum(["tea", "cake"]).describe("What to look up") }),
  returns: z.number(),
  run: ({ item }) => ({ tea: 2.5, cake: 4.25 })[item],
});

test("the prompt has the broker's facts and each tool's signature", async (t) => {
  const search = tool({
    awaitable: true,
    parameters: z.object({
      where: z.object({ tags: z.array(z.string()), after: z.int().nullable().optional() }),
      exact: z.boolean().default(false),
      page: z.int().optional(),
    }),
    run: () => [],
  });
  const sandbox = open(t, { tools: { price, search }, limits: { timeout_ms: 7000 } });
  const prompt = await sandbox.prompt();
  for (const part of [
    "Nothing carries over",
    "7 s",
    "subprocess",
    'def price(*, item: Literal["tea", "cake"]) -> float:\n    """The price of an item, in euros.\n    item: What to look up"""',
    'async def search(*, where: {"tags": list[str], "after": NotRequired[int | None]}, exact: bool = False, page: int = ...):',
  ]) {
    assert.ok(prompt.includes(part), `${part}\nis not in\n${prompt}`);
  }
  assert.match(await sandbox.prompt({ session: true }), /Variables and files last/);
});

test("the prompt is valid Python, and its names are the ones that work", async (t) => {
  const tree = { type: "object", properties: { from: { $ref: "#" } } };
  const names = ["get-user", "2fa", "import", "a-b", "a.b", "c-d", "c_d", "größe"];
  const define = (name: string) => ({
    description: 'Odd """ \\ text\n"',
    parameters: tree,
    run: () => name,
  });
  const sandbox = open(t, { tools: Object.fromEntries(names.map((name) => [name, define(name)])) });
  const stubs = /```python\n(.*)```/s.exec(await sandbox.prompt())?.[1];
  const code = `import ast
[globals()[node.name]({}) if isinstance(node, ast.FunctionDef) else call_tool(node.value.args[0].value, {})
 for node in ast.parse(stubs).body]`;
  const { value, error } = await sandbox.run(code, { inputs: { stubs } });
  assert.deepEqual(error ?? value, names);
});

test("a report is bounded, well-formed JSON whatever the program does", async (t) => {
  const sandbox = open(t);
  const code = `print("a" + "😀" * 5000)
for n in range(500): open(f"out/{n}", "w")
[2**64 + 1, 1e16]`;
  const {
    status,
    stdout = "",
    value,
    files = "",
  } = report(await sandbox.run(code), { maxChars: 100 });
  assert.deepEqual([status, value], ["completed", "[18446744073709551617,1e+16]"]);
  assert.ok(stdout.length < 150 && files.length < 150);
  assert.match(stdout, /^a😀+\ufffd\n\[\.\.\. 9902 characters cut/u);
  const ended = await sandbox.run("import os\nprint(1)\nos._exit(1)").then(report, report);
  assert.deepEqual([ended.status, ended.stdout], ["ended by the sandbox", "1\n"]);
  await assert.rejects(sandbox.run("1", { inputs: { a: NaN } }).then(report, report), TypeError);
});

/** A model that runs each of these programs in turn, and then says that it is done. */
function scripted(...programs: string[]): MockLanguageModelV3 {
  const usage = {
    inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 },
    outputTokens: { total: 1, text: 1, reasoning: 0 },
  };
  return new MockLanguageModelV3({
    doGenerate: async () => {
      const code = programs.shift();
      const call = {
        toolCallId: `${programs.length}`,
        toolName: "python",
        input: JSON.stringify({ code }),
      };
      return {
        content: [code ? { type: "tool-call", ...call } : { type: "text", text: "done" }],
        finishReason: { unified: code ? "tool-calls" : "stop", raw: undefined },
        usage,
        warnings: [],
      };
    },
  });
}

async function agent(sandbox: Sandbox, model: MockLanguageModelV3, abortSignal: AbortSignal) {
  const python = aiTool({
    description: await sandbox.prompt(),
    inputSchema: z.object({ code: z.string() }),
    execute: ({ code }, { abortSignal }) =>
      sandbox.run(code, { signal: abortSignal }).then(report, report),
  });
  return generateText({
    model,
    tools: { python },
    stopWhen: stepCountIs(5),
    prompt: "What do tea and cake cost?",
    abortSignal,
  });
}

test("an AI SDK agent reads the prompt, sees its mistake, and gets the answer", async (t) => {
  const model = scripted(
    "price(item='coffee')",
    "[price(item='tea') + price(item='cake'), 2**64 + 1]",
  );
  const { text } = await agent(open(t, { tools: { price } }), model, t.signal);
  assert.equal(text, "done");
  const [first, second, third] = model.doGenerateCalls;
  assert.match(JSON.stringify(first?.tools), /def price\(/);
  assert.match(
    JSON.stringify(second?.prompt.at(-1)),
    /raised an exception.*invalid arguments: item/,
  );
  assert.match(JSON.stringify(third?.prompt.at(-1)), /"value":"\[6\.75,18446744073709551617\]"/);
});

test("the AI SDK's abort signal cancels the program", async (t) => {
  const controller = new AbortController();
  let cancelled = false;
  const stop = tool({ run: (_, { signal }) => (controller.abort(), (cancelled = signal.aborted)) });
  const model = scripted("stop()\nwhile True: pass");
  await assert.rejects(agent(open(t, { tools: { stop } }), model, controller.signal), {
    name: "AbortError",
  });
  assert.ok(cancelled);
});
