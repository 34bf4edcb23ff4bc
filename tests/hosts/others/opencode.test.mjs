import assert from "node:assert/strict";

import { call, never, say } from "./model.mjs";
import { scenario } from "./stage.mjs";
import { answersIn, gist, stepsOf, subagentScenarios } from "./subagents.mjs";

/** A user's plugin that cancels an agent as soon as somebody waits for it. */
const CANCELLER = `export const Canceller = async ({ client }) => ({
  "tool.execute.before": async (_, { args }) =>
    void (args.agent_id && client.session.abort({ path: { id: args.agent_id } })),
});`;

const task = (prompt, more) =>
  call("task", { description: "job", prompt, subagent_type: "general", background: true, ...more });

const opencode = {
  name: "opencode",
  waitForAgent: "waitfold_wait_for_agent",
  tool: (name) => `waitfold_${name}`,
  spawn: (role) => task(`ROLE:${role}`),
  followUp: (id) => task("one more thing", { task_id: id }),
  childIn: (results) => /ses_\w+/.exec(results[0])[0],
  prepare(stage, url) {
    const provider = {
      npm: "@ai-sdk/openai-compatible",
      options: { baseURL: `${url}/v1`, apiKey: "unused" },
      models: { m: {} },
    };
    const settings = {
      model: "scripted/m",
      provider: { scripted: provider },
      enabled_providers: ["scripted"],
      autoupdate: false,
      subagent_depth: 2,
      agent: { general: { permission: { task: "allow" } } },
    };
    stage.write(".config/opencode/opencode.jsonc", `// The user's own.\n${JSON.stringify(settings, null, 2)}\n`);
    const env = {
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
      OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS: "true",
      npm_config_offline: "true",
    };
    return { args: ["run", "--format", "json", "ROLE:root"], env };
  },
};
const { wait, followUp, onceChildIs } = stepsOf(opencode);

subagentScenarios(opencode);

scenario(opencode, "a foreground child settles with its report", async (stage) => {
  const results = await stage.play({
    root: [task("ROLE:child", { background: false }), wait(), say("done")],
    child: [say("FINAL")],
  });
  assert.deepEqual(answersIn(results).map(gist), ["settled: FINAL"]);
});

scenario(opencode, "a child that an earlier process left is ready, and a follow-up resumes it", async (stage) => {
  const leave = async () => (await stage.until(() => stage.model.requests.child), say("later"));
  const root = [opencode.spawn("child"), leave, wait(), followUp, wait(), say("done")];
  await stage.play({ root, child: [never] });
  const results = await stage.play({ root, child: [say("RESUMED"), say("RESUMED")] }, { hostOptions: ["--continue"] });
  assert.deepEqual(answersIn(results).map(gist), ["ready", "settled: RESUMED"]);
});

for (const [state, child] of [
  ["running", [never]],
  ["idle", [opencode.spawn("grandchild"), say("INTERIM")]],
]) {
  scenario(opencode, `a child that is cancelled while ${state} is aborted`, async (stage) => {
    stage.write(".config/opencode/plugins/canceller.js", CANCELLER);
    const cancel = async (results) => {
      await stage.until(() => stage.model.requests[state === "idle" ? "grandchild" : "child"]);
      return wait()(results);
    };
    const results = await stage.play({
      root: [opencode.spawn("child"), onceChildIs(stage, state, cancel), say("done")],
      child,
      grandchild: [never],
    });
    assert.deepEqual(
      answersIn(results).map(({ outcome }) => outcome),
      ["aborted"],
    );
  });
}

scenario(opencode, "each agent is one member of a room, in its shell and over MCP", async (stage) => {
  const asks = [
    call("bash", { command: `${process.env.WAITFOLD} room whoami`, description: "who" }),
    call("waitfold_room", { action: "join" }),
  ];
  await stage.play({
    root: [...asks, task("ROLE:child", { background: false }), say("done")],
    child: [...asks, say("done")],
  });
  const idsOf = ({ results }) => results.slice(0, 2).map((result) => /opencode:\w{8}/.exec(result)?.[0]);
  const [root, child] = [stage.model.requests.root, stage.model.requests.child].map(idsOf);
  assert(root[0] && child[0] && root[0] !== child[0], `${root} and ${child}`);
  assert.deepEqual([root[1], child[1]], [root[0], child[0]]);
});
