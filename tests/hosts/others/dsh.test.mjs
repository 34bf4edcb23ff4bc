import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

import { call, never, say } from "./model.mjs";
import { scenario } from "./stage.mjs";
import { answersIn, gist, held, stepsOf, subagentScenarios } from "./subagents.mjs";

const launch =
  (...args) =>
  (_, url) => ({ args, env: { DEEPSEEK_API_KEY: "unused", DEEPSEEK_BASE_URL: url } });

const dsh = {
  name: "dsh",
  waitForAgent: "wait_for_agent",
  tool: (name) => `mcp__waitfold__${name}`,
  spawn: (role) => call("subagent", { description: role, prompt: `ROLE:${role}` }),
  followUp: (id) => call("send_message", { subagent_id: id, message: "one more thing" }),
  childIn: (results) => /started subagent ([\w-]+)/.exec(results[0])[1],
  prepare: launch("--profile", "headless", "ROLE:root"),
};
const { wait, glance, onceChildIs } = stepsOf(dsh);

subagentScenarios(dsh);

scenario(dsh, "an interrupted child is aborted, not completed", async (stage) => {
  const interrupt = async (results) => {
    await stage.until(() => stage.model.requests.child);
    return call("interrupt_agent", { agent_id: dsh.childIn(results) });
  };
  const results = await stage.play({ root: [dsh.spawn("child"), interrupt, wait(), say("done")], child: [never] });
  assert.deepEqual(answersIn(results).map(gist), ["settled: aborted"]);
});

scenario(dsh, "another plugin can use waitForAgent", async (stage) => {
  stage.write(".dsh/user-plugin.mjs", readFileSync(new URL("dsh-user-plugin.mjs", import.meta.url)));
  const row = { id: "user", name: pathToFileURL(join(stage.home, ".dsh/user-plugin.mjs")) };
  stage.write(".dsh/cordis.patch.yml", `- insert:\n    - ${JSON.stringify(row)}\n`);
  const report = "word ".repeat(200).trim();
  const reply = held(report);
  const ask = (options) => (results) => call("ask", { id: dsh.childIn(results), ...options });
  const impatient = [ask({ timeoutMs: 100 }), ask({ abortMs: 100 }), ask({ timeoutMs: 300_001 })];
  const results = await stage.play({
    root: [dsh.spawn("child"), ...impatient, (results) => (reply.release(), ask()(results)), say("done")],
    child: [reply],
  });
  assert.deepEqual(answersIn(results).map(gist), ["running", `settled: ${report}`]);
  assert.match(results[2], /^TimeoutError/);
  assert.match(results[3], /timeout_ms.*must be from 1 to 300000/);
});

scenario(dsh, "a child that settles while the plugin is unmounted is not missed", async (stage) => {
  const [patch, grandchild] = [".dsh/cordis.patch.yml", held("GRANDCHILD")];
  const offersWait = () => JSON.stringify(stage.model.requests.root.body.tools).includes('"wait_for_agent"');
  const root = [dsh.spawn("child"), onceChildIs(stage, "idle", unmount)];
  const look = call("list_agents");
  let mounted;

  // Each request shows which tools dsh has now, so the script grows until a reload has happened.
  function unmount() {
    mounted = readFileSync(join(stage.home, patch), "utf8");
    stage.write(patch, "[]\n");
    return untilOffered(false, remount);
  }
  async function remount(results) {
    grandchild.release();
    await stage.untilState(dsh.childIn(results), "stopped");
    stage.write(patch, mounted);
    return untilOffered(true, (results) => (root.push(say("done")), glance(results)));
  }
  function untilOffered(wanted, next) {
    root.push((results) => (offersWait() === wanted ? next(results) : untilOffered(wanted, next)));
    return look;
  }

  const results = await stage.play({
    root,
    child: [dsh.spawn("grandchild"), say("INTERIM"), say("FINAL")],
    grandchild: [grandchild],
  });
  assert.deepEqual(answersIn(results).map(gist), ["settled: FINAL"]);
});

const patched = { ...dsh, prepare: launch("--profile", "headless", "--patch", ".dsh/cordis.patch.yml", "ROLE:root") };

scenario(patched, "a project's set-up works with --patch", async (stage) => {
  const scripts = { root: [dsh.spawn("child"), wait(), say("done")], child: [say("FINAL")] };
  const results = await stage.play(scripts, { setupOptions: ["--project", "."] });
  assert.deepEqual(answersIn(results).map(gist), ["settled: FINAL"]);
});

scenario(
  { ...dsh, prepare: launch("web", "--no-open", "--port", "3080") },
  "the web profile waits too",
  async (stage) => {
    async function rpc(method, payload) {
      const body = JSON.stringify({ type: "client-request", rpcId: crypto.randomUUID(), method, payload });
      const request = { method: "POST", headers: { "content-type": "application/json" }, body };
      return (await (await fetch(`http://127.0.0.1:3080/api/${method}`, request)).json()).result.value;
    }
    async function drive() {
      await stage.until(() => stage.output.includes(":3080"));
      const { sessionId } = await rpc("session.create", { cwd: stage.project });
      await rpc("session.prompt", { sessionId, mode: "queue", content: [{ type: "text", text: "ROLE:root" }] });
    }
    const grandchild = held("GRANDCHILD");
    const scripts = {
      root: [dsh.spawn("child"), onceChildIs(stage, "idle", wait(grandchild)), () => stage.kill()],
      child: [dsh.spawn("grandchild"), say("INTERIM"), say("FINAL")],
      grandchild: [grandchild],
    };
    assert.deepEqual(answersIn(await stage.play(scripts, { drive })).map(gist), ["settled: FINAL"]);
  },
);
