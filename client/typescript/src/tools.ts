// The functions that programs may call, and the checks that come before each call.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { checkOptions, messageOf } from "./errors.js";
import { isObject, type Json } from "./json.js";
import {
  compile,
  screen,
  toJsonSchema,
  type Check,
  type JsonSchema,
  type Schema,
} from "./schema.js";

export interface CallContext {
  /** Aborted when the run or the step is over, and nobody waits for the answer any more. */
  signal: AbortSignal;
}

export interface Tool<Arguments = any> {
  description?: string | undefined;
  /** A Standard Schema or a JSON Schema, of an object. Without one the tool takes no arguments. */
  parameters?: Schema<Arguments> | undefined;
  /** The parameters as the prompt shows them, for a library that can't give a JSON Schema. */
  jsonSchema?: JsonSchema | undefined;
  /** Shown in the prompt, and not checked. */
  returns?: Schema | undefined;
  /** Whether programs `await` it. */
  awaitable?: boolean | undefined;
  run(args: Arguments, context: CallContext): unknown;
}

/** Only `true` lets the call go ahead. `args` is the very object that the tool will get. */
export type Approve = (name: string, args: any, context: CallContext) => boolean | Promise<boolean>;

/** Returns its argument. It is there to give `run` the type of a Standard Schema's output. */
export function tool<Arguments>(
  definition: Tool<Arguments> & { parameters: StandardSchemaV1<unknown, Arguments> },
): Tool<Arguments>;
export function tool<Arguments = Record<string, Json>>(
  definition: Tool<Arguments>,
): Tool<Arguments>;
export function tool(definition: Tool): Tool {
  return definition;
}

export interface Entry {
  tool: Tool;
  check: Check;
  parameters: JsonSchema;
  returns: JsonSchema | undefined;
}

const OPTIONS = ["description", "parameters", "jsonSchema", "returns", "awaitable", "run"];
const NO_PARAMETERS = { type: "object", additionalProperties: false };

function prepare(tool: Tool): Entry {
  checkOptions("it", tool, OPTIONS);
  if (typeof tool.run !== "function") throw new TypeError("it needs a function called run");
  const schema = tool.parameters ?? NO_PARAMETERS;
  // Any object is a JSON Schema that allows everything, a bare { name: z.string() } included.
  if (!("~standard" in schema) && schema.type !== "object") {
    throw new TypeError('parameters must be a Standard Schema, or a JSON Schema of type "object"');
  }
  const parameters = tool.jsonSchema ?? toJsonSchema(schema, "input");
  if (!parameters) {
    throw new TypeError("its schema gives no JSON Schema for the prompt; add one as jsonSchema");
  }
  const returns = tool.returns && toJsonSchema(tool.returns, "output");
  return { tool, check: compile(schema, parameters), parameters, returns };
}

export class Toolbox {
  readonly entries = new Map<string, Entry>();
  readonly #approve: Approve | undefined;

  constructor(tools: Record<string, Tool>, approve: Approve | undefined) {
    if (Symbol.iterator in tools) throw new TypeError("tools must be an object of tools by name");
    for (const [name, tool] of Object.entries(tools)) {
      try {
        this.entries.set(name, prepare(tool));
      } catch (cause) {
        throw new TypeError(`the tool "${name}": ${messageOf(cause)}`, { cause });
      }
    }
    this.#approve = approve;
  }

  /** The `tools` member of a request. */
  list(): unknown[] {
    return [...this.entries].map(([name, { tool }]) =>
      tool.awaitable ? { name, async: true } : name,
    );
  }

  async call(name: string, given: Json, signal: AbortSignal): Promise<unknown> {
    const entry = this.entries.get(name);
    if (!entry) throw new Error("there is no such tool");
    if (!isObject(given)) throw new Error("invalid arguments: they are not an object");
    screen(given);
    const args = await entry.check(given);
    signal.throwIfAborted();
    if (this.#approve !== undefined && (await this.#approve(name, args, { signal })) !== true) {
      throw new Error("the call was refused");
    }
    signal.throwIfAborted(); // a yes that comes after the run has ended starts nothing
    return entry.tool.run(args, { signal });
  }
}
