// A user's plugin that lies beside ours and calls the exported helper.
import { waitForAgent } from "./waitfold.mjs";

export const inject = ["tools"];

export function apply(ctx) {
  ctx.tools.register({
    name: "ask",
    description: "Calls waitForAgent.",
    parameters: { type: "object", properties: {} },
    output: { schema: { type: "string" }, render: (_, text) => [{ type: "text", text }] },
    execute: ({ id, timeoutMs, abortMs }, { agent }) =>
      waitForAgent(ctx, agent, id, { timeoutMs, signal: abortMs && AbortSignal.timeout(abortMs) }).then(
        JSON.stringify,
        String,
      ),
  });
}
