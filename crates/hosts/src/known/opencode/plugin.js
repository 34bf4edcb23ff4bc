// Written by `waitfold setup opencode`, which replaces any edit. It tells waitfold when subagents start and settle.
// opencode only says that a session is idle, which it also is between two turns, so settlement is worked out here.
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";

const [PROGRAM, ...OPTIONS] = ["waitfold"];

const TOOL_PREFIX = "waitfold_";
/** How opencode hands a background task's result to the session that started it. */
const NOTICE = /^<task id="([^"]+)" state="(\w+)">/;

class Session {
  /** Set from a start until it has settled. @type {Run | undefined} */
  run;
  /** @type {Set<Session>} */
  liveChildren = new Set();
  /** Children whose results are on their way here, and will start another turn. @type {Set<string>} */
  noticesDue = new Set();
  /** The `task` calls that have named it. Each is announced several times. @type {Set<string>} */
  calls = new Set();

  /** @param {string} id @param {Session} [parent] */
  constructor(id, parent) {
    this.id = id;
    this.parent = parent;
  }

  /** @returns {string} */
  get root() {
    return this.parent?.root ?? this.id;
  }

  /**
   * Synchronous, so that a start is stored before the model hears of it: an earlier report can then end no wait.
   * @param {string} event @param {object} [more]
   */
  record(event, more) {
    const parent_id = this.parent?.parent && this.parent.id;
    const names = { session_id: this.root, agent_id: this.id, run_id: this.run?.id, parent_id };
    const input = JSON.stringify({ hook_event_name: event, ...names, ...more });
    const env = { ...process.env, OPENCODE_PID: String(process.pid) };
    spawnSync(PROGRAM, [...OPTIONS, "hook", "opencode"], { input, env, timeout: 5000 });
  }

  start() {
    if (!this.run) {
      this.run = new Run();
      this.parent?.liveChildren.add(this);
      this.record("start");
    }
    return this.run;
  }

  /** @param {"active" | "idle" | "blocked"} state */
  show(state) {
    if (!this.run || this.run.shown === state) return;
    this.run.shown = state;
    this.record(state);
  }

  /** Its turn is over. @param {Ending} [failure] */
  rest(failure) {
    const { run, parent } = this;
    if (!run || !parent) return;
    run.isBusy = false;
    run.failure ??= failure;
    if (run.failure) Object.assign(run, { tasksQueued: 0, prompt: undefined });
    if (run.failure?.outcome === "aborted") this.noticesDue.clear();
    if (run.tasksQueued === 0) {
      // opencode hands over the answer to a task, and nothing that the child says in later turns.
      run.isDelivered = run.hasTask;
      if (run.failure?.outcome !== "aborted") run.notifies?.noticesDue.add(this.id);
      // No notice follows a cancellation, so a sleeping parent never finishes its work.
      else if (parent.run && !parent.run.isBusy) parent.run.failure ??= { outcome: "aborted" };
      Object.assign(run, { hasTask: false, notifies: undefined });
    }
    this.review();
  }

  review() {
    const { run } = this;
    if (!run || run.isBusy) return;
    const hasUnread = run.tasksQueued > 0 || (run.prompt && run.prompt.id !== run.reply?.parentID);
    if (hasUnread) this.show("active");
    else if (this.liveChildren.size > 0 || this.noticesDue.size > 0) this.show("idle");
    else this.end(run.failure ?? { outcome: run.hasFinished() ? "stopped" : "aborted", report: run.report });
  }

  /** @param {Ending} ending */
  end(ending) {
    if (!this.run) return;
    this.record("end", { ...ending, undelivered: !this.run.isDelivered });
    this.run = undefined;
    this.parent?.liveChildren.delete(this);
    this.parent?.review();
  }
}

/** @typedef {{outcome: "stopped" | "error" | "aborted" | "lost", report?: string}} Ending */
/** @typedef {{id: string, parentID?: string, finish?: string, time: {created: number, completed?: number}}} Message */

/** A subagent's work from a start until it has settled. That may take several turns. */
class Run {
  id = randomUUID();
  shown = "active";
  isBusy = false;
  hasTask = false;
  isDelivered = false;
  /** Tasks whose prompts have not reached it yet. A follow-up is held back until the turn before it is over. */
  tasksQueued = 0;
  /** The last prompt that was taken off that count. */
  counted = "";
  report = "";
  /** Who gets a notice when its task is done. @type {Session | undefined} */
  notifies;
  /** @type {Message | undefined} */
  prompt;
  /** @type {Message | undefined} */
  reply;
  /** @type {Ending | undefined} */
  failure;

  /** A turn that is cancelled between two steps raises no error. */
  hasFinished() {
    return Boolean(this.reply?.finish) && this.reply?.finish !== "tool-calls";
  }

  /** A failed turn goes idle twice, and a follow-up that is sent before the second time is dropped. */
  isWindingUp() {
    return Boolean(this.failure && this.reply && !this.reply.time.completed);
  }

  /** Old messages are announced again when they change. @param {Message & {role: string}} message */
  hear(message) {
    const latest = message.role === "user" ? this.prompt : this.reply;
    if (latest && message.time.created < latest.time.created) return;
    if (message.role === "user") this.prompt = message;
    else {
      // An error that another reply follows, such as a full context, was not the end.
      if (message.id !== latest?.id) Object.assign(this, { report: "", failure: undefined });
      this.reply = message;
    }
  }
}

/** No fault of ours may reach opencode. @param {(...payload: any[]) => void} work */
const guarded =
  (work) =>
  async (/** @type {any[]} */ ...payload) => {
    try {
      work(...payload);
    } catch {
      // Anything printed here would land in the middle of the terminal interface.
    }
  };

export const Waitfold = async () => {
  /** @type {Map<string, Session>} */
  const sessions = new Map();

  /** @param {string} id @param {string} [parent] @returns {Session} */
  function sessionOf(id, parent) {
    const session = sessions.get(id) ?? new Session(id, parent ? sessionOf(parent) : undefined);
    sessions.set(id, session);
    return session;
  }

  /** @param {Session} caller @param {{id: string, state: {status: string, error?: string, metadata?: any}}} call */
  function hearTask(caller, { id, state }) {
    if (!state.metadata?.sessionId) return;
    const child = sessionOf(state.metadata.sessionId, caller.id);
    if (!child.parent) return;
    if (state.status === "running" && !child.calls.has(id)) {
      child.calls.add(id);
      const run = child.start();
      Object.assign(run, { hasTask: true, tasksQueued: run.tasksQueued + 1, failure: undefined });
      child.show("active");
    }
    if (!child.run?.hasTask) return;
    if (state.status === "running" && state.metadata.background) child.run.notifies = caller;
    if (state.status === "error" && !child.run.isBusy) child.rest({ outcome: "error", report: state.error });
  }

  /** @param {Session} session @param {{text: string, messageID: string, synthetic?: boolean, time?: object}} part */
  function hearText(session, { text, messageID, synthetic, time }) {
    const { run } = session;
    const [, id, state] = (synthetic && NOTICE.exec(text)) || [];
    if (id) {
      const child = sessions.get(id);
      const neverRan = !session.noticesDue.has(id) && state === "error" && !child?.run?.isBusy;
      if (neverRan) child?.rest({ outcome: "error", report: text });
      session.noticesDue.delete(id);
    } else if (run && messageID === run.reply?.id) {
      run.report = text;
    } else if (run && !synthetic && !time && messageID !== run.counted) {
      Object.assign(run, { counted: messageID, tasksQueued: Math.max(0, run.tasksQueued - 1) });
    }
  }

  /** @type {Record<string, (properties: any) => void>} */
  const events = {
    "session.created": ({ info }) => sessionOf(info.id, info.parentID),
    "session.updated": ({ info }) => sessionOf(info.id, info.parentID),
    "session.deleted"({ info }) {
      sessions.get(info.id)?.end({ outcome: "aborted" });
      sessions.delete(info.id);
    },
    "session.status"({ sessionID, status }) {
      const session = sessions.get(sessionID);
      if (!session?.parent) return;
      if (status.type !== "idle") {
        session.start().isBusy = true;
        session.show("active");
      } else if (!session.run?.isBusy) {
        // This is all that a session hears when it is cancelled between turns.
        session.rest({ outcome: "aborted" });
      } else if (!session.run.isWindingUp()) {
        session.rest();
      }
    },
    "session.error"({ sessionID, error }) {
      const run = sessions.get(sessionID)?.run;
      const outcome = error?.name === "MessageAbortedError" ? "aborted" : "error";
      if (run?.isBusy) run.failure = { outcome, report: error?.data?.message ?? error?.name };
    },
    "message.updated": ({ info }) => sessions.get(info.sessionID)?.run?.hear(info),
    "message.part.updated"({ part }) {
      if (part.tool === "task") hearTask(sessionOf(part.sessionID), part);
      else if (part.type === "text") hearText(sessionOf(part.sessionID), part);
    },
    "permission.asked": ({ sessionID }) => sessions.get(sessionID)?.show("blocked"),
    "permission.replied": ({ sessionID }) => sessions.get(sessionID)?.show("active"),
  };

  return {
    event: guarded(({ event }) => events[event.type]?.(event.properties)),
    // opencode's MCP client says nothing of the caller.
    "tool.execute.before": guarded(({ tool, sessionID }, { args }) => {
      if (!tool.startsWith(TOOL_PREFIX)) return;
      const { id, root, parent } = sessionOf(sessionID);
      args._caller = { provider: "opencode", session: root, ...(parent ? { subagent: id } : { is_main: true }) };
    }),
    // Nor does its shell, and two agents must not pass for one in a room.
    "shell.env": guarded(({ sessionID }, { env }) => {
      if (!sessionID) return;
      const { id, root, parent } = sessionOf(sessionID);
      Object.assign(env, { WAITFOLD_OPENCODE_SESSION: root, WAITFOLD_SUBAGENT: parent ? `${root}/${id}` : "" });
    }),
    // The stamp is saved with the call, and would be paid for in every later request.
    "experimental.chat.messages.transform": guarded((_, { messages }) => {
      for (const { parts } of messages) {
        for (const { tool, state } of parts) if (tool?.startsWith(TOOL_PREFIX)) delete state.input?._caller;
      }
    }),
    // Parents come first, so that none settles for want of a child.
    dispose: guarded(() => sessions.forEach((session) => session.end({ outcome: "lost" }))),
  };
};
