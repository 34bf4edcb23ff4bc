// A scripted model on loopback. It speaks streamed OpenAI chat (dsh, opencode) and Gemini.
// A conversation picks its script by the first "ROLE:name" that a user says, and its step by the replies so far.
// A step is a reply, or a function that is given the conversation's tool results and may take its time.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

export const say = (text) => ({ text });
export const call = (name, args = {}) => ({ name, args });
export const refuse = { isRefusal: true };
export const never = () => new Promise(() => {});

let calls = 0;

const openai = {
  messages: (body) => body.messages,
  results: (messages) => messages.filter(({ role }) => role === "tool").map(({ content }) => content),
  events({ text, name, args }) {
    const use = {
      index: 0,
      id: `call_${++calls}`,
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    };
    const chunk = (delta, finish_reason) => ({
      id: "reply",
      model: "m",
      choices: [{ index: 0, delta, finish_reason }],
    });
    const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 };
    const first = chunk({ role: "assistant", ...(name ? { tool_calls: [use] } : { content: text }) }, null);
    return [JSON.stringify(first), JSON.stringify({ ...chunk({}, name ? "tool_calls" : "stop"), usage }), "[DONE]"];
  },
};

const gemini = {
  messages: (body) => body.contents,
  results: (messages) =>
    messages.flatMap(({ parts }) => parts).flatMap((part) => Object.values(part.functionResponse?.response ?? {})),
  events({ text, name, args }) {
    const content = { role: "model", parts: [name ? { functionCall: { name, args } } : { text }] };
    return [JSON.stringify({ candidates: [{ content, finishReason: "STOP" }] })];
  },
};

/** `failure` rejects with the first error that a step throws. `requests` has each role's latest request. */
export async function startModel(scripts) {
  const { promise: failure, reject } = Promise.withResolvers();
  const requests = {};

  async function answer(request, response) {
    const body = await json(request);
    const dialect = body.contents ? gemini : openai;
    const messages = dialect.messages(body);
    // Requests without tools are the host's own, for titles and the like.
    const role =
      body.tools?.length && /ROLE:(\w+)/.exec(JSON.stringify(messages.filter((m) => m.role === "user")))?.[1];
    const results = dialect.results(messages);
    if (role) requests[role] = { body, results };
    const step =
      scripts[role]?.[messages.filter((m) => ["assistant", "model"].includes(m.role)).length] ?? say("nothing more");
    const reply = typeof step === "function" ? await step(results) : step;
    if (reply.isRefusal) {
      response.writeHead(400, { "content-type": "application/json" });
      return response.end(JSON.stringify({ error: { code: 400, message: "scripted failure" } }));
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(
      dialect
        .events(reply)
        .map((event) => `data: ${event}\n\n`)
        .join(""),
    );
  }

  const server = createServer((request, response) => answer(request, response).catch(reject)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => server.close().closeAllConnections();
  return { url: `http://127.0.0.1:${server.address().port}`, requests, failure, close };
}
