// Written by `waitfold setup dsh`, which replaces any edit. It tells waitfold when subagents start and settle.
// It imports nothing of dsh, so it loads from any folder.
import { spawn, spawnSync } from "node:child_process";
import { createInterface } from "node:readline";

const [PROGRAM, ...OPTIONS] = ["waitfold"];

/**
 * @typedef {{id: string, session: {header: {origin?: string, parentSession?: string}}}} Agent
 * @typedef {{name: string, arguments: object, agent?: Agent, signal?: AbortSignal}} Execution
 * @typedef {{type: string, text?: string}} Block
 * @typedef {object} Context
 * @property {Context} root
 * @property {(service: "agents") => {get(id: string): Agent | undefined}} get
 * @property {(event: string, listener: (...payload: any[]) => unknown) => () => void} on
 * @property {(setUp: () => () => void) => void} effect
 * @property {{register(tool: object): void}} tools
 *
 * @typedef {object} Run One activation of a subagent.
 * @property {{session_id: string, agent_id: string, run_id: string, parent_id?: string}} names
 * @property {boolean} [isIdle]
 * @property {boolean} [isCutShort] Its work was broken off, whatever dsh goes on to say.
 * @property {string} [error]
 *
 * @typedef {object} Answer
 * @property {boolean} settled
 * @property {"settled" | "running" | "idle" | "ready"} status
 * @property {string} agent_id
 * @property {"error" | "aborted"} [outcome]
 * @property {string} [report]
 */

export const name = "waitfold";
export const inject = ["agents", "tools"];

/** @type {Record<symbol, any>} */
const shared = globalThis;

/**
 * Kept outside the module, which a hot reload replaces while children run.
 * @type {{runs: Map<string, Run>, listeners: (() => void)[], mounts: number}}
 */
const kept = (shared[Symbol.for("waitfold.dsh")] ??= { runs: new Map(), listeners: [], mounts: 0 });

const environment = () => ({ ...process.env, WAITFOLD_DSH_PID: String(process.pid) });

/**
 * Synchronous, so that a start is stored before the model hears of it: an earlier report can then end no wait.
 * @param {string} event @param {Run} run @param {object} [more]
 */
function record(event, run, more) {
  const input = JSON.stringify({ hook_event_name: event, ...run.names, ...more });
  spawnSync(PROGRAM, [...OPTIONS, "hook", "dsh"], { input, env: environment(), timeout: 5000 });
}

/** A session that a person forked has a parent too, and is nobody's subagent. @param {Agent} [agent] */
const parentOf = (agent) =>
  agent?.session.header.origin === "subagent" ? agent.session.header.parentSession : undefined;

/** @param {Context} ctx @param {string} id @param {Agent} [agent] @returns {string} */
function rootOf(ctx, id, agent = ctx.get("agents").get(id)) {
  const parent = parentOf(agent);
  return parent ? rootOf(ctx, parent) : id;
}

/** @param {Context} ctx @param {Agent} [agent] */
function callerOf(ctx, agent) {
  if (!agent) return { provider: "dsh" };
  const place = parentOf(agent) ? { subagent: agent.id } : { is_main: true };
  return { provider: "dsh", session: rootOf(ctx, agent.id, agent), ...place };
}

/**
 * Asks the binary's own `wait_for_agent`, in one MCP exchange.
 * @param {object} question @param {AbortSignal} [signal] @returns {Promise<Answer>}
 */
async function ask(question, signal) {
  signal?.throwIfAborted();
  const server = spawn(PROGRAM, [...OPTIONS, "--provider", "dsh", "serve"], { env: environment(), signal });
  const hello = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name, version: "1" } };
  const messages = [
    { id: 1, method: "initialize", params: hello },
    { method: "notifications/initialized" },
    { id: 2, method: "tools/call", params: { name: "wait_for_agent", arguments: question } },
  ];
  /** @type {Error | undefined} */
  let failure;
  let complaint = "";
  server.on("error", (error) => (failure = error));
  server.stderr.on("data", (text) => (complaint += text));
  server.stdin
    .on("error", () => {})
    .write(messages.map((m) => `${JSON.stringify({ jsonrpc: "2.0", ...m })}\n`).join(""));
  try {
    for await (const line of createInterface({ input: server.stdout })) {
      const { id, result, error } = JSON.parse(line);
      if (id !== 2) continue;
      signal?.throwIfAborted();
      if (error || result.isError) throw new Error(error?.message ?? result.structuredContent.reason);
      return result.structuredContent;
    }
    signal?.throwIfAborted();
    throw new Error(`waitfold gave no answer: ${failure?.message ?? complaint.trim()}`);
  } finally {
    server.stdin.end();
  }
}

/**
 * Waits until the subagent `id` and its own children have settled, and gives its whole report.
 * @param {Context} ctx @param {Agent} parent @param {string} id
 * @param {{signal?: AbortSignal, timeoutMs?: number}} [options]
 */
export async function waitForAgent(ctx, parent, id, { signal, timeoutMs } = {}) {
  return ask({ agent_id: id, timeout_ms: timeoutMs, details: true, _caller: callerOf(ctx, parent) }, signal);
}

/** @param {Run} run @param {string} stopReason */
function outcomeOf(run, stopReason) {
  const isAborted = stopReason === "aborted" || (stopReason === "completed" && run.isCutShort);
  // We are unmounted as dsh shuts down. It keeps the session, so the child can be resumed.
  if (isAborted) return kept.mounts > 0 ? "aborted" : "lost";
  return stopReason === "completed" ? "stopped" : "error";
}

/** @param {Context} root @returns {Record<string, (...payload: any[]) => void>} */
const lifecycle = (root, { runs } = kept) => ({
  "subagent/start"({ id, runId }) {
    const [session, parent] = [rootOf(root, id), parentOf(root.get("agents").get(id))];
    const names = {
      session_id: session,
      agent_id: id,
      run_id: runId,
      parent_id: parent === session ? undefined : parent,
    };
    runs.set(id, { names });
    record("start", { names });
  },
  "agent/status"({ agent, status }) {
    const run = runs.get(agent.id);
    if (!run) return;
    if (status !== "idle") {
      if (run.isIdle) record("active", run);
      runs.set(agent.id, { names: run.names });
    } else if ([...runs.values()].some((other) => other.names.parent_id === agent.id)) {
      run.isIdle = true;
      record("idle", run);
    }
  },
  // An interrupted turn fails to log its end, and dsh then calls the child completed.
  "agent/error"({ agent, error }) {
    Object.assign(runs.get(agent.id) ?? {}, { isCutShort: true, error: String(error?.message ?? error) });
  },
  "session/event"(session, event) {
    if (event.type === "turn/end") delete runs.get(session.id)?.isCutShort;
  },
  /** @param {{id: string, runId: string, stopReason: string, lastAssistantMessage?: Block[]}} end */
  "subagent/end"({ id, runId, stopReason, lastAssistantMessage = [] }) {
    const run = runs.get(id);
    if (run?.names.run_id !== runId) return;
    runs.delete(id);
    // A child's notice has woken its parent by now. One that sleeps on is being torn down, with an interim report.
    const parent = runs.get(run.names.parent_id ?? "");
    if (parent?.isIdle) parent.isCutShort = true;
    const outcome = outcomeOf(run, stopReason);
    const said = lastAssistantMessage.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("");
    const report = outcome === "error" ? (run.error ?? `${stopReason}: ${said}`) : said;
    record("end", run, { outcome, report });
  },
});

/** No fault of ours may reach dsh. @param {(...payload: any[]) => void} work */
const guarded =
  (work) =>
  (/** @type {any[]} */ ...payload) => {
    try {
      work(...payload);
    } catch (error) {
      process.emitWarning(`waitfold: ${error}`);
    }
  };

export const apply = guarded((/** @type {Context} */ ctx) => {
  ctx.effect(() => (kept.mounts++, () => void kept.mounts--));
  // On the root, the listeners outlast this mount: no start or end falls between it and the next.
  kept.listeners.forEach((remove) => remove());
  kept.listeners = Object.entries(lifecycle(ctx.root)).map(([event, hear]) => ctx.root.on(event, guarded(hear)));

  // dsh's MCP client says nothing of the caller.
  const stamp = guarded((/** @type {Execution} */ call) => {
    if (call.name.startsWith("mcp__waitfold__"))
      call.arguments = { ...call.arguments, _caller: callerOf(ctx, call.agent) };
  });
  ctx.on("tools/execute", (call, next) => (stamp(call), next()));

  ctx.tools.register({
    name: "wait_for_agent",
    description:
      "Wait until a subagent and its own children settle; get its report. timeout_ms: default 30000, max 300000.",
    parameters: {
      type: "object",
      properties: { agent_id: { type: "string" }, timeout_ms: { type: "integer" }, details: { type: "boolean" } },
      required: ["agent_id"],
    },
    output: {
      schema: { type: "object" },
      render: (/** @type {object} */ _, /** @type {Answer} */ answer) => [
        { type: "text", text: JSON.stringify(answer) },
      ],
    },
    execute: (/** @type {object} */ question, /** @type {Execution} */ call) =>
      ask({ ...question, _caller: callerOf(ctx, call.agent) }, call.signal),
  });
});
