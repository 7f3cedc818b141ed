// A call that waits for a person: what they are shown, and who gets their answer.
import type { Call } from "./calls.js";
import { copy, decode } from "./decode.js";
import { asFloat, flatten, spell, stringify, type Token } from "./encode.js";
import { isObject, type Json, type JsonObject } from "./json.js";
import type { Work } from "./pace.js";
import type { Entry } from "./record.js";
import type { State } from "./state.js";

/** Throw it in an approval hook, or in a tool before it acts, to end the run with `Paused`. */
export class Pause extends Error {
  override readonly name = "Pause";
  readonly #reason: unknown;

  constructor(reason?: unknown) {
    super("only a hook or a tool can pause a run");
    this.#reason = reason;
  }

  /** @internal `instanceof` would itself throw at some things that a tool can throw. */
  static is(thrown: unknown): thrown is Pause {
    return #reason in Object(thrown);
  }

  get reason(): unknown {
    return this.#reason;
  }
}

/**
 * The run has ended at a call that waits for a decision. Keep `state`, and pass it to `resume`.
 * It is no SandboxError, since a model that read of it would call the tools again.
 */
export class Paused extends Error {
  override readonly name = "Paused";
  declare readonly tool: string;
  /** As they were checked, in JSON's types. */
  declare readonly arguments: JsonObject;
  declare readonly reason: unknown;
  declare readonly stdout: string;
  declare readonly stderr: string;
  declare readonly calls: Call[];
  declare readonly notes: string[];
  /** Its label in the audit log. */
  runId = "";
  readonly #state: State;

  /** @internal */
  constructor(state: State, members: Omit<Paused, keyof Error | "state" | "runId">) {
    super(`the run is paused at a call to ${members.tool}`);
    Object.assign(this, members);
    this.#state = state;
  }

  /** A getter, so that a log of this error doesn't get the tools' results. */
  get state(): State {
    return this.#state;
  }
}

export interface Question {
  shown: Record<string, string>;
  paused_by: "hook" | "tool";
  hook: number | null;
  hooks: number;
  answers: Record<string, unknown>;
  cleared: boolean;
  printed: { stdout?: string; stderr?: string };
}

export interface Pending {
  id: string;
  entry: Omit<Entry, "status">;
  question: Question;
}

/** For one call. One yes answers one question. Only the pending call has a `question`. */
export class Decisions {
  /** The one whose turn it is, or null for the tool. */
  hook: number | null = null;
  readonly #given = new Map<number | null, unknown>();
  readonly #read = new Set<number | null>();
  readonly #mustRead: number | null | undefined;
  readonly #hooks: number;
  readonly #hasToolAsked: boolean = false;

  constructor(hooks: number, question?: Question, decision?: unknown) {
    this.#hooks = hooks;
    if (!question) return;
    const { answers } = question;
    const [isTools, hadAsked] = [question.paused_by === "tool", question.hooks in answers];
    this.#hasToolAsked = isTools || hadAsked;
    // A later hook's plain yes must not undo what an earlier one was told, such as a lower sum.
    const all = [...(isTools ? [] : Object.values(answers)), decision];
    const told = all.filter((each) => (each ?? true) !== true).at(-1) ?? decision;
    this.#given.set(null, hadAsked ? undefined : told);
    // With no decision, the hook may look the answer up.
    if (!isTools && decision !== undefined) this.#mustRead = question.hook;
    for (let hook = 0; hook < hooks; hook++) {
      if (isTools && decision === false) this.#given.set(hook, false); // A hook may enforce a no.
      if (question.hooks !== hooks) continue; // Which is which can't be told, so each asks again.
      if (hook in answers) this.#given.set(hook, answers[hook] ?? undefined);
      else if (hook === question.hook) this.#given.set(hook, decision);
    }
  }

  /** Whether the person's answer would count for nothing if the tool began. */
  get isUnread(): boolean {
    return this.#mustRead !== undefined && !this.#read.has(this.#mustRead);
  }

  /** Returns that hook's `decision`. */
  turnTo(hook: number | null): () => unknown {
    this.hook = hook;
    return () => {
      if (this.#given.has(hook)) this.#read.add(hook);
      return this.#given.get(hook);
    };
  }

  /** Those that hooks have read and passed, which they need again after this pause. */
  answers(): Question["answers"] {
    const passed = [...this.#read].filter((hook) => hook !== null && hook !== this.hook);
    const kept = passed.map((hook) => [hook, asJson(this.#given.get(hook))]);
    // The tool must ask again, and not take this hook's answer.
    if (this.#hasToolAsked && this.hook !== null) kept.push([this.#hooks, null]);
    return Object.fromEntries(kept);
  }
}

function asJson(decision: unknown): unknown {
  try {
    return JSON.parse(stringify(decision));
  } catch {
    return true;
  }
}

/** Notes what checked arguments are, before a hook or a tool can change them. */
export function* note(args: unknown): Work<Token[] | undefined> {
  try {
    return flatten(args);
  } catch {
    return undefined; // That harms only a call that pauses.
  }
}

/** The arguments that were noted, if a schema has left them an object that JSON can carry. */
export function* show(noted: Token[] | undefined): Work<JsonObject | undefined> {
  try {
    const shown = noted && (yield* copy(noted));
    return isObject(shown) ? shown : undefined;
  } catch {
    return undefined;
  }
}

export function* writeShown(shown: JsonObject): Work<Question["shown"]> {
  const texts: [string, string][] = [];
  for (const [name, value] of Object.entries(shown)) {
    let text = "";
    for (const chunk of spell(flatten(value), asFloat)) yield void (text += chunk);
    texts.push([name, text]);
  }
  return Object.fromEntries(texts);
}

export function* readShown({ shown }: Question): Work<JsonObject> {
  const members: [string, Json][] = [];
  for (const [name, text] of Object.entries(shown)) {
    members.push([name, yield* decode([text], () => {})]);
  }
  return Object.fromEntries(members);
}

function isEqual(one: Json | undefined, other: Json | undefined): boolean {
  if (typeof one !== "object" || typeof other !== "object" || !one || !other) return one === other;
  const keys = Object.keys(one);
  return (
    Array.isArray(one) === Array.isArray(other) &&
    keys.length === Object.keys(other).length &&
    keys.every((key) => isEqual(memberOf(one, key), memberOf(other, key)))
  );
}

function memberOf(holder: object, key: string | number): Json | undefined {
  return Object.hasOwn(holder, key) ? Reflect.get(holder, key) : undefined;
}

/** A parameter that was not shown is the tool's own default, which Python leaves out. */
export function isAsShown(now: JsonObject | undefined, shown: JsonObject): boolean {
  return !!now && Object.keys(shown).every((name) => isEqual(memberOf(now, name), shown[name]));
}

/** A default that is made afresh, such as an id, is taken from what was shown. */
export function withDefaults(sent: Json, now: Json | undefined, shown: Json | undefined): Json {
  if (Array.isArray(sent) && Array.isArray(now) && Array.isArray(shown)) {
    return sent.map((item, at) => withDefaults(item, now[at], shown[at]));
  }
  if (!isObject(sent) || !isObject(now) || !isObject(shown)) return sent;
  const filled = Object.entries(shown).flatMap(([key, wanted]) => {
    const [given, made] = [memberOf(sent, key), memberOf(now, key)];
    if (made === undefined || isEqual(made, wanted)) return [];
    if (given !== undefined) return [[key, withDefaults(given, made, wanted)]];
    return [[key, isObject(wanted) ? withDefaults({}, made, wanted) : structuredClone(wanted)]];
  });
  return { ...sent, ...Object.fromEntries(filled) };
}
