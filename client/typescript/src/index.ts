export { SandboxError, type ErrorKind } from "./errors.js";
export { stringify, type Json } from "./json.js";
export type { Description, Limits, Output, Usage } from "./protocol.js";
export { report, type Report } from "./report.js";
export type { Result, RunOptions } from "./run.js";
export { Sandbox, type SandboxOptions } from "./sandbox.js";
export type { Session, SessionOptions } from "./session.js";
export { tool, type Approve, type CallContext, type Tool } from "./tools.js";
