// A user's plugin that cancels an agent as soon as somebody waits for it.
export const Canceller = async ({ client }) => ({
  "tool.execute.before": async (_, { args }) =>
    void (args.agent_id && client.session.abort({ path: { id: args.agent_id } })),
});
