// What must hold in every host that has `wait_for_agent`.
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";

import { call, never, refuse, say } from "./model.mjs";
import { scenario } from "./stage.mjs";

/** A reply that is held back until `release`, and then a little, so that the caller's wait has begun. */
export function held(text) {
  const { promise, resolve } = Promise.withResolvers();
  return Object.assign(() => promise.then(() => pause(700, say(text))), { release: resolve });
}

export const answersIn = (results) =>
  results.filter((text) => text.startsWith('{"settled"')).map((text) => JSON.parse(text));
export const gist = ({ status, outcome, report }) => [status, outcome, report].filter(Boolean).join(": ");

/** Steps of the main agent that concern its first child. */
export function stepsOf(host) {
  const ask = (timeout_ms) => (results) => call(host.waitForAgent, { agent_id: host.childIn(results), timeout_ms });
  return {
    glance: ask(300),
    wait: (reply) => (results) => (reply?.release(), ask(120_000)(results)),
    followUp: (results) => host.followUp(host.childIn(results)),
    onceChildIs: (stage, state, step) => async (results) => {
      await stage.untilState(host.childIn(results), state);
      return step(results);
    },
  };
}

export function subagentScenarios(host) {
  const { glance, wait, followUp, onceChildIs } = stepsOf(host);

  scenario(host, "holds through a grandchild, and a follow-up gives the second report", async (stage) => {
    const [grandchild, second] = [held("GRANDCHILD"), held("SECOND")];
    const results = await stage.play({
      root: [
        host.spawn("child"),
        onceChildIs(stage, "idle", glance),
        wait(grandchild),
        followUp,
        glance,
        wait(second),
        say("done"),
      ],
      child: [host.spawn("grandchild"), say("INTERIM"), say("FINAL"), second],
      grandchild: [grandchild],
    });
    assert.deepEqual(answersIn(results).map(gist), ["idle", "settled: FINAL", "running", "settled: SECOND"]);
    assert.deepEqual(
      (await stage.agents()).map(({ state }) => state),
      ["stopped", "stopped"],
    );
    assert.doesNotMatch(JSON.stringify(stage.model.requests.root.body), /_caller/);
  });

  scenario(host, "a follow-up to a busy child never yields the first report", async (stage) => {
    const first = held("FIRST");
    const onceAsked = async (results) => (await stage.until(() => stage.model.requests.child), followUp(results));
    const results = await stage.play({
      root: [host.spawn("child"), onceAsked, wait(first), say("done")],
      child: [first, say("SECOND")],
    });
    assert.deepEqual(answersIn(results).map(gist), ["settled: SECOND"]);
  });

  scenario(host, "a failed child settles as an error, and can be sent back to work", async (stage) => {
    const replies = [refuse, say("MENDED")];
    const next = () => replies.shift();
    const results = await stage.play({
      root: [host.spawn("child"), wait(), followUp, wait(), say("done")],
      child: [next, next],
    });
    assert.deepEqual(answersIn(results).map(gist), ["settled: error: scripted failure", "settled: MENDED"]);
  });

  scenario(host, "a long report reaches the model whole exactly once", async (stage) => {
    const [report, grandchild] = [`${"word ".repeat(200)}VERDICT`, held("GRANDCHILD")];
    const root = [host.spawn("child"), onceChildIs(stage, "idle", wait(grandchild)), followUp, wait(), linger];
    const seen = () => JSON.stringify(stage.model.requests.root.body);
    // The host's own notice may come a request later than our answer.
    function linger(results) {
      root.push(linger);
      return seen().includes("VERDICT TWO") ? say("done") : glance(results);
    }
    await stage.play({
      root,
      child: [host.spawn("grandchild"), say("INTERIM"), say(`${report} ONE`), say(`${report} TWO`)],
      grandchild: [grandchild],
    });
    assert.deepEqual(seen().match(/VERDICT \w+/g), ["VERDICT ONE", "VERDICT TWO"]);
  });

  scenario(host, "the MCP tools know the caller's session", async (stage) => {
    const stranger = { hook_event_name: "start", session_id: "elsewhere", agent_id: "stranger" };
    const results = await stage.play(
      { root: [host.spawn("child"), wait(), say("done")], child: [call(host.tool("list_agents")), say("FINAL")] },
      { afterSetup: () => stage.hook(stranger) },
    );
    const { agents } = JSON.parse(stage.model.requests.child.results[0]);
    assert.deepEqual(
      agents.map(({ key }) => key),
      [host.childIn(results)],
    );
    assert.equal(await stage.stateOf("stranger"), "running");
  });

  for (const [title, leave] of [
    ["a killed host", (stage) => stage.kill()],
    ["a host that exits", () => say("done")],
  ]) {
    scenario(host, `${title} leaves its children lost`, async (stage) => {
      await stage.play({
        root: [host.spawn("child"), onceChildIs(stage, "idle", () => leave(stage))],
        child: [host.spawn("grandchild"), say("INTERIM"), never],
        grandchild: [never],
      });
      assert.deepEqual(
        (await stage.agents()).map(({ state }) => state),
        ["lost", "lost"],
      );
    });
  }

  scenario(host, "works on when the binary is gone", async (stage) => {
    const results = await stage.play(
      { root: [host.spawn("child"), say("done")], child: [say("FINAL")] },
      { afterSetup: () => stage.removeBinary() },
    );
    assert(host.childIn(results));
  });

  scenario(host, "starts without our tools after --remove", async (stage) => {
    await stage.play({ root: [say("done")] }, { afterSetup: () => stage.waitfold("setup", host.name, "--remove") });
    assert.doesNotMatch(JSON.stringify(stage.model.requests.root.body.tools), /wait_for/);
  });
}
