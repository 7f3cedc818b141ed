// Many steps in one executor, and the history from which another executor can take its place.
import { isDeepStrictEqual } from "node:util";
import { clip } from "./arguments.js";
import { identified, joinLabels, type Labels } from "./audit.js";
import { recall, type Call } from "./calls.js";
import { untilAborted } from "./connection.js";
import { checkOptions, SandboxError } from "./errors.js";
import { Executor } from "./executor.js";
import type { Pool } from "./pool.js";
import { lower, type Limits } from "./protocol.js";
import { History, newStep, type Step } from "./record.js";
import { capture } from "./request.js";
import {
  RESUME_OPTIONS,
  RUN_OPTIONS,
  type Host,
  type Order,
  type Result,
  type ResumeOptions,
  type RunOptions,
} from "./run.js";
import { dump, load, type Loaded, type State } from "./state.js";
import type { Store } from "./store.js";
import type { Approve } from "./tools.js";

export interface SessionOptions {
  /** Is asked in every step, after the sandbox's hook. All must say yes. */
  approve?: Approve | undefined;
  /** Lowers the sandbox's limits, for every step. */
  limits?: Partial<Limits> | undefined;
  /** For the audit log, on every step. */
  labels?: Labels | undefined;
  /** How long to wait for a place, if the broker has `--max-sessions` sessions. */
  queueMs?: number | undefined;
  /** Closes the session, or gives up the wait for one. */
  signal?: AbortSignal | undefined;
  /** Where its states keep each step once. */
  store?: Store | undefined;
}

/** They are set as a session opens, and each step's request repeats them. */
const SESSION_LIMITS = ["memory_mb", "scratch_mb", "max_threads", "max_message_bytes"] as const;
const NOT_RESUMED = "it could not be resumed; try that again";

/** The replay of each step of a state. Only the one that paused shows output and reaches a tool. */
export function toOrders(
  { history, steps, pending }: Loaded,
  { toolbox, spent }: Host,
  decision: unknown,
  options: ResumeOptions & { labels: Labels },
): Order[] {
  const orders: Order[] = steps.map((step, at) => ({
    history,
    step,
    number: at + 1,
    signal: options.signal,
    labels: options.labels,
  }));
  if (!pending) return orders;
  const [{ tool }, { hooks }] = [pending.entry, pending.question];
  if (!toolbox.entries.has(tool)) {
    const name = JSON.stringify(clip(tool));
    throw new SandboxError("InvalidRequest", `the pending call is to ${name}; pass that tool`);
  }
  const { length } = toolbox.behind(options.approve).hooks;
  if (length < hooks) {
    const why = `the run had ${hooks} approve hooks, and now has ${length}`;
    throw new SandboxError("InvalidRequest", `${why}; pass the run's own to resume, as approve`);
  }
  const resumption = { ...pending, decision: decision ?? undefined, spent };
  return [...orders.slice(0, -1), { ...orders.at(-1)!, ...options, resumption }];
}

/** Its steps, and `save`, `resume` and `undo`, take turns in the order in which they were asked for. */
export class Session implements AsyncDisposable {
  readonly #pool: Pool;
  readonly #host: Host;
  readonly #limits: Partial<Limits>;
  readonly #labels: Labels;
  readonly #queueMs: number;
  readonly #signal: AbortSignal | undefined;
  readonly #closing = new AbortController();
  #executor: Executor | undefined;
  #history: History;
  /** How many steps it had when it was last restored. */
  #restored: number | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  /** @internal Call `open` or `resume` next. */
  constructor(pool: Pool, host: Host, options: SessionOptions) {
    const { approve, limits = {}, labels = {}, queueMs = 0, signal, store } = options;
    if (
      store !== undefined &&
      (typeof store?.get !== "function" || typeof store.set !== "function")
    ) {
      throw new TypeError("a store needs get and set, as a Map has");
    }
    const closing = [...host.closing, this.#closing.signal, ...(signal ? [signal] : [])];
    this.#pool = pool;
    this.#host = { ...host, toolbox: host.toolbox.behind(approve), store, closing };
    this.#limits = limits;
    this.#labels = labels;
    this.#queueMs = queueMs;
    this.#signal = signal;
    this.#history = new History(host.maxStateBytes, true);
  }

  /** @internal */
  async open(): Promise<this> {
    this.#executor = await identified(this.#labels, (labels) =>
      this.#open(this.#limits, labels, this.#queueMs, this.#signal),
    );
    return this;
  }

  /** Whether it is over, and its variables are lost. */
  get closed(): boolean {
    return this.#executor?.isOver ?? true;
  }

  /** Runs a step. */
  async run(code: string, options: RunOptions = {}): Promise<Result> {
    checkOptions("a step", options, RUN_OPTIONS);
    const program = capture(code, options);
    return this.#identified(options, (labels) => {
      const [executor, history] = [this.#executor!, this.#history];
      const step = newStep(
        program,
        lower(executor.limits, options.limits),
        this.#host.toolbox.list(),
      );
      const isFresh = history.count === this.#restored;
      return executor.perform({ ...options, history, step, labels, isFresh });
    });
  }

  /** Every step that has finished, as plain JSON for `resume`. It works after the end too. */
  save(): Promise<State> {
    return this.#inTurn(undefined, async () => {
      const state = await dump(this.#history.settled(), undefined, this.#host.store);
      if (state) return state;
      throw new SandboxError(
        "CannotResume",
        `the session cannot be saved: ${this.#history.tooLarge}`,
      );
    });
  }

  /** Restores a saved state, or carries on from a paused one. No tool runs a second time. */
  async resume(
    state: State,
    decision?: unknown,
    options: Omit<ResumeOptions, "queueMs"> = {},
  ): Promise<Result> {
    checkOptions("resume", options, RESUME_OPTIONS);
    return this.#identified(options, async (labels) => {
      this.#checkNotClosed();
      if (this.#history.count > 0 && !this.closed) {
        throw new SandboxError(
          "InvalidRequest",
          "this session has run steps of its own; resume in a new one",
        );
      }
      const loaded = await load(state, this.#host.store, this.#limits, this.#host.maxStateBytes);
      const orders = toOrders(loaded, this.#host, decision, { ...options, labels });
      if (this.#history.count > 0 && loaded.pending && this.#host.spent.has(loaded.pending.id)) {
        // Or this session would forget what the first resume did.
        throw new SandboxError("CannotResume", "cannot resume: this state was resumed already");
      }
      const limits = this.#limitsFor(loaded.steps);
      if (this.closed || !isDeepStrictEqual(limits, this.#executor?.limits)) {
        await this.#executor?.close(NOT_RESUMED);
        this.#executor = await this.#open(
          limits,
          { ...this.#labels, run_id: labels.run_id! },
          this.#queueMs,
          options.signal,
        );
      }
      loaded.history.isSession = true;
      this.#adopt(loaded.history);
      const result = await replay(this.#executor!, orders);
      return result ?? toBlankResult([...loaded.history.notes], labels.run_id!);
    });
  }

  /** Goes back to before the last step. Resolves to that step's calls, which stay made. */
  undo(): Promise<Call[]> {
    return this.#identified({}, async (labels) => {
      this.#checkNotClosed();
      const { isWhole, tooLarge, steps } = this.#history;
      if (!isWhole) throw new SandboxError("CannotResume", `cannot undo: ${tooLarge}`);
      const last = steps.at(-1);
      if (!last) throw new SandboxError("InvalidRequest", "the session has no step to undo");
      const history = this.#history.withoutLast("was undone").settled();
      const limits = this.#limitsFor(history.steps);
      // If the broker has room for both, the old executor stays until a new one has the state.
      const executor = await this.#open(limits, labels, 0).catch(async (error: SandboxError) => {
        if (error.kind !== "Busy") throw error;
        await this.#executor!.close("its last step could not be undone; try that again");
        return this.#open(limits, labels, this.#queueMs);
      });
      await replay(
        executor,
        history.steps.map((step, at) => ({ history, step, labels, number: at + 1 })),
      );
      await this.#executor!.close();
      this.#executor = executor;
      this.#adopt(history);
      return recall(last);
    });
  }

  /** Ends the session, and the step that is running. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#executor?.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #inTurn<T>(signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    const earlier = this.#turn;
    const outcome = untilAborted(earlier, signal).then(() => {
      if (signal?.aborted) throw new SandboxError("Cancelled", "cancelled before it began");
      return work();
    });
    this.#turn = outcome.catch(() => {}).then(() => earlier);
    return outcome;
  }

  #identified<T>(
    { labels, signal }: ResumeOptions,
    work: (labels: Labels) => Promise<T>,
  ): Promise<T> {
    return identified(joinLabels(this.#labels, labels), (all) =>
      this.#inTurn(signal, () => work(all)),
    );
  }

  #checkNotClosed(): void {
    if (this.#host.closing.some(({ aborted }) => aborted)) {
      throw new SandboxError("Cancelled", "the session is over: it was closed");
    }
  }

  #open(
    limits: Partial<Limits>,
    labels: Labels,
    queueMs: number,
    signal?: AbortSignal,
  ): Promise<Executor> {
    return Executor.open(this.#pool, this.#host, limits, labels, queueMs, signal);
  }

  #limitsFor(steps: Step[]): Partial<Limits> {
    const last = steps.at(-1)?.limits;
    return lower(
      this.#limits,
      Object.fromEntries(SESSION_LIMITS.map((name) => [name, last?.[name]])),
    );
  }

  #adopt(history: History): void {
    this.#history = history;
    this.#restored = history.count;
  }
}

/** Resolves to the result of the step that had paused, if there is one. */
async function replay(executor: Executor, orders: Order[]): Promise<Result | undefined> {
  const before = executor.taken;
  try {
    for (const order of orders) {
      const result = await executor.perform(order);
      if (order.resumption) return result;
    }
    return undefined;
  } catch (error) {
    const later = orders.slice(executor.taken - before);
    if (error instanceof SandboxError) {
      for (const { step } of later) for (const call of recall(step)) error.calls.push(call);
    }
    // Or the next step would run, in silence, without the variables that it expects.
    if (later.length > 0 || !orders.at(-1)?.resumption) await executor.close(NOT_RESUMED);
    throw error;
  }
}

function toBlankResult(notes: string[], runId: string): Result {
  const usage = { wall_ms: 0, cpu_ms: 0, max_rss_kb: 0, tool_calls: 0 };
  const output = { stdout: "", stderr: "", dropped: { stdout: 0, stderr: 0 }, usage };
  return {
    ok: true,
    ...output,
    value: null,
    error: undefined,
    files: new Map(),
    calls: [],
    notes,
    runId,
  };
}
