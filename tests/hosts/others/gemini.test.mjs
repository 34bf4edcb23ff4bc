import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

import { call, say } from "./model.mjs";
import { scenario } from "./stage.mjs";

const gemini = {
  name: "gemini",
  prepare(stage, url) {
    const settings = {
      security: { auth: { selectedType: "gemini-api-key" } },
      privacy: { usageStatisticsEnabled: false },
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    };
    stage.write(".gemini/settings.json", JSON.stringify(settings, null, 2));
    return {
      args: ["-m", "gemini-2.5-flash", "--approval-mode", "yolo", "-p", "ROLE:root"],
      env: { GEMINI_API_KEY: "unused", GOOGLE_GEMINI_BASE_URL: url, GEMINI_CLI_TRUST_WORKSPACE: "true" },
    };
  },
};

scenario(gemini, "completes a wait for a file and a signal, and has the skill", async (stage) => {
  const targets = [
    { kind: "file", path: join(stage.project, "built") },
    { kind: "signal", key: "tested" },
  ];
  const work = async () => {
    await pause(1000);
    stage.write("project/built", "");
    await stage.waitfold("signal", "tested");
  };
  const wait = () => (
    work(),
    call("mcp_waitfold_wait_for", { request: { targets, timeout: "2m" }, wait_for_previous: true })
  );
  const results = await stage.play({ root: [wait, say("done")] });
  const { status, ready } = JSON.parse(/\{.*\}/s.exec(results[0])[0]);
  assert.deepEqual([status, ready.map(({ kind }) => kind)], ["matched", ["file", "signal"]]);
  assert.match(JSON.stringify(stage.model.requests.root.body.systemInstruction), /<name>waitfold<\/name>/);
});

scenario(gemini, "is one member of a room in its shell and over MCP, and another in its next session", async (stage) => {
  const asks = [call("run_shell_command", { command: `${process.env.WAITFOLD} room whoami` })];
  const root = [...asks, call("mcp_waitfold_room", { action: "join" }), say("done")];
  const idsOf = async () => (await stage.play({ root })).map((result) => /gemini:\w{8}/.exec(result)?.[0]);
  const [[inShell, overMcp], [next]] = [await idsOf(), await idsOf()];
  assert(inShell && next && inShell !== next, `${inShell} and ${next}`);
  assert.equal(overMcp, inShell);
});
