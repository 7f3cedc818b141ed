// A run's outcome for a model to read.
import { SandboxError } from "./errors.js";
import { stringify } from "./json.js";
import type { Result } from "./run.js";

/** Plain JSON. The program's text is only ever inside a string, so it can't forge `status`. */
export type Report = {
  status: "completed" | "raised an exception" | "ended by the sandbox";
  stdout?: string;
  stderr?: string;
  /** As JSON text, which keeps large integers exact. */
  value?: string;
  error?: string;
  files?: string;
};

function cut(text: string, maxChars: number): string {
  const half = Math.floor(maxChars / 2);
  const gap = `\n[... ${text.length - 2 * half} characters cut ...]\n`;
  const short =
    text.length > maxChars ? text.slice(0, half) + gap + text.slice(text.length - half) : text;
  // Models' APIs refuse a lone surrogate, whether the program made it or the cut did.
  return short.replace(/\p{Surrogate}/gu, "\ufffd");
}

/** Each part is cut in the middle to `maxChars`. Any error but a SandboxError is thrown again. */
export function report(outcome: Result | SandboxError, { maxChars = 20_000 } = {}): Report {
  let status: Report["status"] = "ended by the sandbox";
  let parts;
  if (outcome instanceof SandboxError) {
    parts = { error: outcome.message };
  } else if (outcome?.files instanceof Map) {
    const { ok, value, error, files } = outcome;
    status = ok ? "completed" : "raised an exception";
    parts = {
      value: value === null ? "" : stringify(value),
      error: error ? error.traceback || `${error.type}: ${error.message}` : "",
      files: [...files]
        .map(([name, { length }]) => `${JSON.stringify(name)} (${length} bytes)`)
        .join(", "),
    };
  } else {
    throw outcome;
  }
  const texts = Object.entries({ stdout: outcome.stdout, stderr: outcome.stderr, ...parts });
  const shown = texts.filter(([, text]) => text).map(([name, text]) => [name, cut(text, maxChars)]);
  return { status, ...Object.fromEntries(shown) };
}
