// One host in a temporary home, set up by the real binary.
import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";

import { never, startModel } from "./model.mjs";

const { WAITFOLD, PATH } = process.env;
assert(WAITFOLD && Object.keys(networkInterfaces()).join() === "lo", "start this suite with run.sh");

class Stage {
  // Every path that setup writes has to survive these characters.
  home = mkdtempSync(join(tmpdir(), "waitfold o'host #1 "));
  project = join(this.home, "project");
  env = { PATH, HOME: this.home };
  output = "";

  constructor(host, signal) {
    Object.assign(this, { host, signal });
    mkdirSync(this.project);
  }

  write(path, text) {
    mkdirSync(dirname(join(this.home, path)), { recursive: true });
    writeFileSync(join(this.home, path), text);
  }

  async waitfold(...args) {
    return (await promisify(execFile)(WAITFOLD, args, { env: this.env, cwd: this.project })).stdout;
  }

  hook(payload) {
    execFileSync(WAITFOLD, ["hook", this.host.name], { env: this.env, input: JSON.stringify(payload) });
  }

  /** Sets the host up again, with a binary that is then deleted. */
  removeBinary() {
    const copy = join(this.home, "waitfold");
    copyFileSync(WAITFOLD, copy);
    execFileSync(copy, ["setup", this.host.name], { env: this.env, cwd: this.project });
    rmSync(copy);
  }

  async agents() {
    return JSON.parse(await this.waitfold("--provider", this.host.name, "agents")).agents;
  }

  async until(holds) {
    while (!(await holds())) await pause(50, null, { signal: this.signal });
  }

  async stateOf(id) {
    return (await this.agents()).find((agent) => agent.key === id)?.state;
  }

  untilState(id, state) {
    return this.until(async () => (await this.stateOf(id)) === state);
  }

  /** Sets the host up and runs it to its end. Gives the main agent's tool results. */
  async play(scripts, { setupOptions = [], hostOptions = [], afterSetup, drive = never } = {}) {
    this.model?.close();
    this.model = await startModel(scripts);
    const { args, env } = this.host.prepare(this, this.model.url);
    await this.waitfold("setup", this.host.name, ...setupOptions);
    await afterSetup?.();
    const options = {
      env: { ...this.env, ...env },
      cwd: this.project,
      stdio: ["ignore", "pipe", "pipe"],
      detached: true,
    };
    this.process = spawn(this.host.name, [...args, ...hostOptions], options);
    for (const stream of [this.process.stdout, this.process.stderr]) stream.on("data", (text) => (this.output += text));
    const [code, signal] = await Promise.race([once(this.process, "exit"), this.model.failure, drive().then(never)]);
    assert(code === 0 || signal === "SIGKILL", `${this.host.name} exited with ${code ?? signal}`);
    return this.model.requests.root.results;
  }

  /** A step that kills the host in place of a reply. */
  kill() {
    this.process.kill("SIGKILL");
    return never();
  }

  close() {
    this.model?.close();
    try {
      process.kill(-this.process.pid, "SIGKILL");
    } catch {
      // It never started, or has left nothing behind.
    }
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }
}

export function scenario(host, title, body) {
  test(`${host.name}: ${title}`, { timeout: 180_000 }, async (t) => {
    const stage = new Stage(host, t.signal);
    t.after(() => {
      if (!t.passed) console.log(stage.output.slice(-3000), stage.model?.requests.root?.results);
      stage.close();
    });
    await body(stage);
  });
}
