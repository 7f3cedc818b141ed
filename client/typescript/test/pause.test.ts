// Pause and resume, beyond the shared cases: no tool runs twice, and an answer binds one call.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";
import {
  Pause,
  Paused,
  report,
  type Approve,
  type SandboxOptions,
  type State,
  type Tool,
} from "glovebox-sandbox";
import { z } from "zod";
import { anyArguments, attempt, FORGE, gate, open, pauseOf, ROOT } from "./support.js";

const manager: Approve = (name, _, { decision }) => {
  if (name !== "pay") return true;
  if (decision() === undefined) throw new Pause("it needs a manager");
  return decision() === true;
};

/** `acts` has the arguments of every call that reached a tool. */
function shop(t: TestContext, options: SandboxOptions = {}, pay: Partial<Tool> = {}) {
  const acts: unknown[] = [];
  const act = anyArguments((args) => acts.push(args));
  const tools = { note: act, pay: { ...act, ...pay }, ...options.tools };
  return { acts, sandbox: open(t, { approve: manager, ...options, tools }) };
}

function changed(state: State, change: (copy: any) => unknown): State {
  const copy = structuredClone(state);
  change(copy);
  return copy;
}

const withCode = (state: State, code: string) =>
  changed(state, (copy) => (copy.steps[0].code = code));

test("a pause says what waits, and neither a model nor a log gets the state", async (t) => {
  const { sandbox, acts } = shop(t, { tools: { secret: { run: () => "hunter2" } } });
  const paused = await pauseOf(
    sandbox.run("secret()\ntry: pay(n=1)\nexcept BaseException: note()"),
  );
  assert.deepEqual([paused.reason, acts], ["it needs a manager", []]);
  assert.deepEqual(paused.calls.slice(0, 2), [
    { tool: "secret", arguments: {}, status: "returned" },
    { tool: "pay", arguments: { n: 1 }, status: "refused" },
  ]);
  assert.match(JSON.stringify(paused.state), /hunter2/);
  assert.doesNotMatch(inspect(paused, { depth: null }) + JSON.stringify(paused), /hunter2/);
  assert.throws(() => report(paused as never), Paused);
  const { calls } = await sandbox.resume(paused.state, true);
  assert.deepEqual(
    calls.map(({ tool, status }) => `${tool} ${status}`),
    ["secret returned", "pay returned"],
  );
});

test("of two resumes at once, one pays", async (t) => {
  const { sandbox, acts } = shop(t);
  const { state } = await pauseOf(sandbox.run("pay(n=1)"));
  const again = await pauseOf(sandbox.resume(state));
  const outcomes = await Promise.allSettled(
    [state, again.state].map((each) => sandbox.resume(each, true)),
  );
  assert.deepEqual(outcomes.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
  assert.deepEqual(acts, [{ n: 1 }]);
});

test(
  "a new call reaches no hook until the recorded ones have come again",
  { concurrency: true },
  async (t) => {
    const asked: string[] = [];
    const { sandbox, acts } = shop(t, {
      approve: (name, ...rest) => (asked.push(name), manager(name, ...rest)),
    });
    const { state } = await pauseOf(sandbox.run("note(n=1); pay(n=2)"));
    const strays = {
      "note(n=3); pay(n=2)": /called note with other arguments/,
      "note(n=1); pay(n=3)": /called pay with other arguments/,
      "pay(n=2)": /called pay with no call to note before/,
      "note(n=1); note(n=1); pay(n=2)": /called note with no call to pay before/,
      "note(n=1)": /ended without its call to pay/,
    };
    const calls = (error: any) => error.calls.filter(({ status }: any) => status === "returned");
    await Promise.all(
      Object.entries(strays).map(async ([code, message]) => {
        const error = await sandbox.resume(withCode(state, code), true).catch((error) => error);
        assert.match(
          `${error.kind} ${error.message}`,
          new RegExp(`^CannotResume .*${message.source}`),
        );
        assert.deepEqual(calls(error), [{ tool: "note", arguments: { n: 1 }, status: "returned" }]);
      }),
    );
    assert.deepEqual([asked, acts], [["note", "pay"], [{ n: 1 }]]);
  },
);

test("a program that calls in another order still gets each call's own answer", async (t) => {
  const { sandbox } = shop(t);
  const { state } = await pauseOf(sandbox.run("a = note(n=1); b = note(n=2); [a, b, pay()]"));
  const other = withCode(state, "b = note(n=2); a = note(n=1); [a, b, pay()]");
  assert.deepEqual((await sandbox.resume(other, true)).value, [1, 2, 3]);
});

test("with many threads and many pauses, each call is made once", async (t) => {
  const { sandbox, acts } = shop(t);
  const code = `from concurrent.futures import ThreadPoolExecutor
len([*ThreadPoolExecutor(4).map(lambda n: (note(a=n), pay(b=n)), range(6))])`;
  let outcome = await sandbox.run(code).catch((error) => error);
  let pauses = 0;
  for (; outcome instanceof Paused; pauses++) {
    outcome = await sandbox.resume(outcome.state, true).catch((error) => error);
  }
  assert.deepEqual([outcome.value, pauses, acts.length], [6, 6, 12]);
  assert.equal(new Set(acts.map((each) => JSON.stringify(each))).size, 12);
});

const BOTH = "import asyncio\nawait asyncio.gather(slow(), call_tool_async('pay'))";

/** Its `slow` has begun by the time that `pay` pauses. */
function slowShop(t: TestContext, run: Tool["run"], onPause = () => {}) {
  const began = gate();
  const slow: Tool = { awaitable: true, run: (...all) => (began.open(), run(...all)) };
  const approve: Approve = async (name, ...rest) => {
    if (name === "pay") await began.passed.then(() => setImmediate(onPause));
    return manager(name, ...rest);
  };
  return shop(t, { tools: { slow }, approve });
}

test("a tool that has begun finishes after a pause, and its answer is recorded", async (t) => {
  const paused = gate();
  const seen: boolean[] = [];
  const run: Tool["run"] = async (_, { signal }) => {
    await paused.passed;
    await sandbox.run("1"); // by when the broker has ended the run
    return seen.push(signal.aborted);
  };
  const { sandbox } = slowShop(t, run, paused.open);
  const { state } = await pauseOf(sandbox.run(BOTH));
  assert.deepEqual([(await sandbox.resume(state, true)).value, seen], [[1, 1], [false]]);
});

test("a tool that does not finish leaves no state, at the deadline or at a cancel", async (t) => {
  const fault = { kind: "CannotResume", message: /a call to slow had begun, and did not finish/ };
  const limits = { deadline_ms: 3000 };
  await assert.rejects(slowShop(t, () => gate().passed).sandbox.run(BOTH, { limits }), fault);
  const controller = new AbortController();
  const { sandbox } = slowShop(
    t,
    () => gate().passed,
    () => controller.abort(),
  );
  const session = await sandbox.session();
  await assert.rejects(session.run(BOTH, { signal: controller.signal }), fault);
  assert.match(String((await session.save()).notes), /did not finish[^]*slow\(\): unfinished/);
});

test("a cancel that comes after the pause loses no state", async (t) => {
  const controller = new AbortController();
  const approve: Approve = (...all) => (setImmediate(() => controller.abort()), manager(...all));
  const { sandbox } = shop(t, { approve });
  const { state } = await pauseOf(sandbox.run("pay()", { signal: controller.signal }));
  assert.equal((await sandbox.resume(state, true)).value, 1);
});

test("the decision goes to the hook that asked and to its tool, and must be read", async (t) => {
  const seen: Record<string, unknown[]> = {};
  const watch =
    (who: string): Approve =>
    (name, _, { decision }) => ((seen[`${who} ${name}`] ??= []).push(decision()), true);
  const run: Tool["run"] = (_, { decision }) => decision();
  const { sandbox } = shop(t, { approve: watch("first"), tools: { other: { run } } }, { run });
  const { state } = await pauseOf(sandbox.run("[pay(), other()]", { approve: manager }));
  await assert.rejects(sandbox.resume(state, true), {
    kind: "InvalidRequest",
    message: /had 2 approve hooks/,
  });
  for (const decision of [true, false]) {
    await assert.rejects(sandbox.resume(state, decision, { approve: () => true }), {
      kind: "CannotResume",
      message: /no approve hook read/,
    });
  }
  assert.deepEqual((await sandbox.resume(state, true, { approve: manager })).value, [true, null]);
  assert.deepEqual(seen, { "first pay": Array(4).fill(undefined), "first other": [undefined] });
});

for (const forTool of [true, { yes: false }, undefined]) {
  test(`${inspect(forTool)} for a tool passes no hook, whose yes is none to the tool`, async (t) => {
    let isStrict = false;
    const seen: unknown[] = [];
    const run: Tool["run"] = (_, { decision }) => {
      if (!isStrict) throw new Pause("tool");
      seen.push(decision());
    };
    const approve: Approve = (name, args, context) => !isStrict || manager(name, args, context);
    const { sandbox } = shop(t, { approve }, { run });
    const first = await pauseOf(sandbox.run("pay()"));
    isStrict = true;
    const then = await pauseOf(sandbox.resume(first.state, forTool));
    const again = await pauseOf(sandbox.resume(then.state));
    assert.deepEqual([first.reason, then.reason, seen], ["tool", "it needs a manager", []]);
    await sandbox.resume(again.state, true);
    assert.deepEqual(seen, [undefined]);
  });
}

test("a hook may enforce a no to a tool", async (t) => {
  const run: Tool["run"] = (_, { decision }) => {
    if (decision() === undefined) throw new Pause();
  };
  const approve: Approve = (_name, _args, { decision }) => decision() !== false;
  const { sandbox } = shop(t, { approve }, { run });
  const { state } = await pauseOf(sandbox.run("pay()"));
  assert.match((await sandbox.resume(state, false)).error!.message, /refused/);
});

test("a plain yes does not undo an earlier answer", async (t) => {
  const approve: Approve = (_name, _args, { decision }) => {
    if (decision() === undefined) throw new Pause();
    return true;
  };
  const run: Tool["run"] = (_, { decision }) => decision();
  const { sandbox } = shop(t, { approve: (...call) => approve(...call) }, { run });
  const first = await pauseOf(sandbox.run("pay()", { approve }));
  const then = await pauseOf(sandbox.resume(first.state, 40, { approve }));
  assert.equal((await sandbox.resume(then.state, true, { approve })).value, 40);
});

test("a second resume makes a session forget nothing", async (t) => {
  await using session = await shop(t).sandbox.session();
  const { state } = await pauseOf(session.run("pay(n=1); pay(n=2)"));
  await pauseOf(session.resume(state, true));
  await assert.rejects(session.resume(state, true), { message: /resumed already/ });
  assert.match(JSON.stringify(await session.save()), /pay\(n=1\): returned/);
});

test("a hook may look the answer up itself", async (t) => {
  const { state } = await pauseOf(shop(t).sandbox.run("pay()"));
  assert.equal((await shop(t, { approve: () => true }).sandbox.resume(state)).value, 1);
});

test("with a hook more, none can be told from another, so the person is asked again", async (t) => {
  const { sandbox, acts } = shop(t);
  const { state } = await pauseOf(sandbox.run("pay()"));
  await pauseOf(sandbox.resume(state, true, { approve: () => true }));
  assert.deepEqual(acts, []);
});

test("the tool gets what was shown, with a default that was made afresh", async (t) => {
  const line = z.object({ id: z.string().default(randomUUID) });
  const parameters = z.object({
    cents: z.number().transform((euros) => euros * 100),
    day: z.coerce.date(),
    key: z.string().default(randomUUID),
    lines: z.array(line),
  });
  const { sandbox, acts } = shop(t, {}, { parameters });
  const paused = await pauseOf(sandbox.run("pay(cents=2, day='2030-01-02', lines=[{}])"));
  const { cents, day } = paused.arguments;
  assert.deepEqual([cents, day], [200, "2030-01-02T00:00:00.000Z"]);
  await sandbox.resume(paused.state, true);
  assert.deepEqual(acts, [{ ...paused.arguments, day: new Date("2030-01-02") }]);
});

test("a tool that would get something else is not called, and the state stays good", async (t) => {
  const { sandbox, acts } = shop(t);
  const { state } = await pauseOf(sandbox.run("pay(to={'n': 2})"));
  const others = [
    z.object({ n: z.number().transform((n) => n * 100) }),
    z.string(),
    z.object({ n: z.number(), all: z.boolean().default(true) }),
  ];
  for (const to of others) {
    const other = shop(t, {}, { parameters: z.object({ to }) });
    await assert.rejects(other.sandbox.resume(state, true), {
      kind: "CannotResume",
      message: /would not get/,
    });
    assert.deepEqual(other.acts, []);
  }
  const meddler = shop(t, {
    approve: (name, args, context) => (args.to.n++, manager(name, args, context)),
  });
  await assert.rejects(meddler.sandbox.resume(state, true), {
    kind: "CannotResume",
    message: /a hook changed/,
  });
  await sandbox.resume(state, true);
  assert.deepEqual([meddler.acts, acts], [[], [{ to: { n: 2 } }]]);
});

test("what a tool changes before it pauses is not shown, and not added twice", async (t) => {
  const run: Tool["run"] = ({ items }, { decision }) => {
    items.push("fee");
    if (!decision()) throw new Pause();
    return items;
  };
  const { sandbox } = shop(t, { approve: undefined }, { run });
  const paused = await pauseOf(sandbox.run("pay(items=['tea'])"));
  assert.deepEqual([paused.arguments, paused.calls[0]!.status], [{ items: ["tea"] }, "refused"]);
  assert.deepEqual((await sandbox.resume(paused.state, true)).value, ["tea", "fee"]);
});

test("arguments that JSON can't show harm only a call that pauses", async (t) => {
  const parameters = z.object({ n: z.number().transform((n) => [n].values()) });
  const { sandbox } = shop(t, {}, { parameters });
  await assert.rejects(sandbox.run("pay(n=1)"), {
    kind: "CannotResume",
    message: /JSON can't show/,
  });
  assert.ok((await shop(t, { approve: undefined }, { parameters }).sandbox.run("pay(n=1)")).ok);
});

test("a call in pieces is known by its pieces, and not by its handle", async (t) => {
  const { sandbox, acts } = shop(t);
  const code = (to: string) => `note(to='${to}', pad='x' * 2**21); pay()`;
  const { state } = await pauseOf(sandbox.run(code("me")));
  await assert.rejects(sandbox.resume(withCode(state, code("ye")), true), {
    message: /other arguments/,
  });
  assert.equal(acts.length, 1);
});

test("a step that Python began gives its tools JSON, whatever tags the program forges", async (t) => {
  const echo = anyArguments(({ value }) => value);
  const { sandbox } = shop(t, { tools: { echo }, maxDataBytes: 2 ** 20 });
  const { state } = await pauseOf(sandbox.run("pay()", { files: FORGE }));
  const doubles = Buffer.from(Float64Array.of(1.5, NaN).buffer).toString("base64");
  const tag = ($type: string, value: unknown, more = {}) => ({ $type, value, ...more });
  const columns = [tag("floats", doubles), tag("dates", ["2030-01-02", null])];
  const cases: [sent: unknown, got: unknown][] = [
    [
      tag("columns", columns, { columns: ["n", "day"] }),
      [
        { n: 1.5, day: "2030-01-02" },
        { n: null, day: null },
      ],
    ],
    [tag("table", [[tag("decimal", "1.50")]], { columns: ["n"] }), [{ n: "1.50" }]],
    [tag("record", [tag("set", [10, 9])], { fields: ["a"] }), [[9, 10]]],
    [
      tag("dict", [
        [tag("date", "2030-01-02"), 1],
        [2, 3],
      ]),
      { "2030-01-02": 1, 2: 3 },
    ],
    [
      tag("dict", [
        [1, "a"],
        ["1", "b"],
      ]),
      /two keys/,
    ],
    [tag("dict", [["__proto__", {}]]), /__proto__/],
    [tag("dict", [[[1, 2], 3]]), /no form/],
    [tag("table", [[1]], { columns: ["a", "b"] }), /no form/],
    [tag("float", "nan"), /no form/],
    [tag("date", {}), /no form/],
    [tag("table", Array(1000).fill([0]), { columns: ["x".repeat(4000)] }), /maxDataBytes/],
  ];
  const code = `pay()
import forge, json
def echo(text):
    answer = forge.exchange('call_tool', '{"tool": "echo", "args": {"value": %s}}' % text)
    return answer['result'] if 'result' in answer else answer['error']['message']
[*map(echo, texts)]`;
  const inputs = JSON.stringify({ texts: cases.map(([sent]) => JSON.stringify(sent)) });
  const typed = changed(state, ({ steps: [step] }) =>
    Object.assign(step, { code, inputs, typed: true }),
  );
  const { value, error } = await sandbox.resume(typed, true);
  assert.ifError(error?.traceback);
  for (const [at, [, got]] of cases.entries()) {
    if (got instanceof RegExp) assert.match((value as string[])[at]!, got);
    else assert.deepEqual((value as unknown[])[at], got);
  }
});

test("what Python's signature made of an argument is what the tool gets", async (t) => {
  const { sandbox, acts } = shop(t, {}, { parameters: z.object({ euros: z.number() }) });
  const typed = changed((await pauseOf(shop(t).sandbox.run("pay(euros='1.5')"))).state, (copy) => {
    copy.steps[0].typed = true;
    copy.question.shown.euros = "1.5";
  });
  await sandbox.resume(typed, true);
  assert.deepEqual(acts, [{ euros: 1.5 }]);
});

test("a state has a bound, which harms no run that does not pause", async (t) => {
  const tools = { text: anyArguments(({ of, count }) => of.repeat(count)) };
  const { sandbox } = shop(t, { tools, maxStateBytes: 50_000 });
  assert.equal((await sandbox.run("len(text(of='x', count=60_000))")).value, 60_000);
  // The second is within the bound until it is quoted in the state.
  for (const call of ["text(of='x', count=60_000)", "text(of='\"', count=20_000)"]) {
    await assert.rejects(sandbox.run(`${call}; pay()`), {
      kind: "CannotResume",
      message: /maxStateBytes/,
    });
  }
});

test("a state can't raise a limit", async (t) => {
  const { state } = await pauseOf(shop(t).sandbox.run(`pay()\n${attempt("note()")}`));
  const raised = changed(state, (copy) => (copy.steps[0].limits.max_tool_calls = 100));
  const session = await shop(t).sandbox.session({ limits: { max_tool_calls: 1 } });
  await assert.rejects(session.resume(raised, true), { kind: "TooManyToolCalls" });
});

test("a state that this client can't take is named, and runs nothing", async (t) => {
  const { sandbox, acts } = shop(t);
  const { state } = await pauseOf(sandbox.run("note(); pay(n=1)"));
  const first = JSON.parse(readFileSync(join(ROOT, "tests/client/paused-v1.json"), "utf8"));
  const damage = (change: (copy: any) => unknown) => changed(state, change);
  const faults: [unknown, RegExp][] = [
    [JSON.stringify(state), /JSON.parse its text/],
    [null, /must be an object/],
    [first, /version 1, which only the Python client reads/],
    [{ ...state, version: 3 }, /version 3/],
    [{ ...state, guard: { untrusted: null } }, /with a guard/],
    [{ ...state, steps: "0".repeat(64) }, /in a store/],
    [{ ...state, steps: [] }, /damaged: it lacks/],
    [{ ...state, pending: null }, /damaged: it has steps/],
    [{ ...state, question: null }, /damaged: it lacks/],
    [damage((copy) => delete copy.steps[0].calls), /damaged: "\/steps\/0" must have .*calls/],
    [damage((copy) => (copy.steps[0].seed = '1,"code":""')), /damaged: "\/steps\/0\/seed"/],
    [damage((copy) => (copy.steps[0].inputs = "[]")), /damaged: the inputs/],
    [damage((copy) => (copy.steps[0].stdin = "?")), /damaged: .*base64/],
    [
      damage((copy) => (copy.steps[0].calls[0].result = '1,"id":9')),
      /damaged: a text in it is not JSON$/,
    ],
    [damage((copy) => delete copy.steps[0].calls[0].result), /damaged: it has calls/],
    [damage((copy) => (copy.pending = copy.steps[0].calls[0])), /damaged: it has calls/],
    [damage((copy) => (copy.pending.tool = "gone")), /is to "gone"; pass that tool/],
  ];
  for (const [given, message] of faults) {
    await assert.rejects(sandbox.resume(given as State, true), { kind: "InvalidRequest", message });
  }
  assert.deepEqual(acts, [{}]);
});
