// One way to check arguments, for JSON Schema and for Standard Schema.
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { Ajv } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { isObject, type Json } from "./json.js";

export type JsonSchema = { readonly [keyword: string]: unknown };
export type Schema<Arguments = unknown> = StandardSchemaV1<unknown, Arguments> | JsonSchema;

/** Returns the arguments that the tool gets, or throws. */
export type Check = (args: Record<string, Json>) => Promise<unknown>;

const MAX_ISSUES = 5;

function isStandard(schema: Schema): schema is StandardSchemaV1 {
  return "~standard" in schema;
}

function refuse(why: string): never {
  throw new Error(`invalid arguments: ${why}`);
}

/** Undefined if the schema's library can't say. */
export function toJsonSchema(schema: Schema, side: "input" | "output"): JsonSchema | undefined {
  if (!isStandard(schema)) return schema;
  const { jsonSchema } = schema["~standard"] as Partial<StandardJSONSchemaV1.Props>;
  // The option is zod's, which would otherwise throw at a bigint or a date.
  const libraryOptions = { unrepresentable: "any" };
  return jsonSchema?.[side]({ target: "draft-2020-12", libraryOptions });
}

/** Refuses what is valid JSON, but does harm in ordinary JavaScript. */
export function screen(value: Json): void {
  // Each would become U+FFFD in a file name or a query, after the hook had judged something else.
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) refuse("a lone surrogate");
  if (Array.isArray(value)) value.forEach(screen);
  if (!isObject(value)) return;
  for (const key of Object.keys(value)) {
    const item = value[key]!;
    // A tool that copies or merges its arguments would follow these to a prototype.
    if (key === "__proto__") refuse("the key __proto__");
    if (key === "constructor" && isObject(item) && Object.hasOwn(item, "prototype")) {
      refuse("the keys constructor.prototype");
    }
    screen(key);
    screen(item);
  }
}

type Direction = "down" | "up";

function round(integer: bigint, direction: Direction): number {
  const nearest = Number(integer);
  if (direction === "up" ? nearest >= integer : nearest <= integer) return nearest;
  // Read as integers, the bits of adjacent doubles differ by one.
  const [bits] = new BigInt64Array(Float64Array.of(nearest).buffer);
  const awayFromZero = direction === (integer > 0n ? "up" : "down");
  return new Float64Array(BigInt64Array.of(bits! + (awayFromZero ? 1n : -1n)).buffer)[0]!;
}

/** For Ajv, which knows no bigint. Only what holds one is copied. */
function approximate(value: Json, direction: Direction): Json {
  if (typeof value === "bigint") return round(value, direction);
  if (typeof value !== "object" || value === null) return value;
  let copy: Json[] | Record<string, Json> | undefined;
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const item: Json = Reflect.get(value, key);
    const near = approximate(item, direction);
    if (near === item) continue;
    copy ??= Array.isArray(value) ? [...value] : { ...value };
    Reflect.set(copy, key, near);
  }
  return copy ?? value;
}

/** The only names that a schema has a use for. Undefined if it may take others. */
function namesIn(shown: JsonSchema): string[] | undefined {
  const more = ["patternProperties", "unevaluatedProperties", "allOf", "anyOf", "oneOf", "$ref"];
  if (shown.additionalProperties || more.some((keyword) => shown[keyword])) return undefined;
  return isObject(shown.properties) ? Object.keys(shown.properties) : undefined;
}

function compileStandard(schema: StandardSchemaV1, names: string[] | undefined): Check {
  return async (args) => {
    // zod would drop a misspelt `dry_run`, and the tool would act on the default of `dryRun`.
    const unknown = names && Object.keys(args).find((name) => !names.includes(name));
    if (unknown !== undefined) refuse(`there is no parameter ${JSON.stringify(unknown)}`);
    const outcome = await schema["~standard"].validate(args);
    if (!outcome.issues) return outcome.value;
    const issues = outcome.issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
      const keys = path.map((step) => String(typeof step === "object" ? step.key : step));
      return keys.length > 0 ? `${keys.join(".")}: ${message}` : message;
    });
    return refuse(issues.join("; "));
  };
}

/** Without the draft's own schema, which is slow to compile, Ajv still refuses a bad keyword. */
const AJV_OPTIONS = {
  strict: false,
  ownProperties: true,
  validateFormats: false,
  validateSchema: false,
  meta: false,
};

function compileJson(schema: JsonSchema): Check {
  const draft = String(schema.$schema);
  const Validator = /draft-0\d/.test(draft) ? Ajv : draft.includes("2019-09") ? Ajv2019 : Ajv2020;
  // With $async the verdict would be a promise, which passes for true.
  const validate = new Validator(AJV_OPTIONS).compile({ ...schema, $async: false });
  return async (args) => {
    // A bigint must pass rounded either way, or one just beyond a bound would count as on it.
    const low = approximate(args, "down");
    if (validate(low) && (low === args || validate(approximate(args, "up")))) return args;
    const issues = (validate.errors ?? []).slice(0, MAX_ISSUES).map((issue) => {
      const detail = issue.params.additionalProperty ?? issue.params.allowedValues;
      const text = `${issue.instancePath.slice(1)} ${issue.message}`.trim();
      return detail === undefined ? text : `${text}: ${JSON.stringify(detail)}`;
    });
    return refuse(issues.join("; "));
  };
}

/** `shown` is the JSON Schema that the prompt gives for it. */
export function compile(schema: Schema, shown: JsonSchema): Check {
  return isStandard(schema) ? compileStandard(schema, namesIn(shown)) : compileJson(schema);
}
