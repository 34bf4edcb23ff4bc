"""The bytes that a model is charged for."""

from collections.abc import Iterator
from random import Random

from harness import inputs
from harness.bench import Bench, Row
from harness.process import check
from harness.report import Line, size
from harness.tool import Tool, encode, matched

SHARED_TOOLS = ("wait_for", "list_agents", "signal")


def schema(bench: Bench) -> Iterator[Line]:
    """The bytes of the server's instructions and of each entry of `tools/list`, as compact JSON."""

    def sizes(tool: Tool) -> tuple[int, dict[str, int]]:
        with tool.serve() as server:
            each = {name: len(encode(entry)) for name, entry in server.tools().items()}
            return len(encode(server.instructions)) + sum(each[name] for name in SHARED_TOOLS), each

    (ours, each), (theirs, _) = sizes(bench.waitfold()), sizes(bench.superwait())
    largest = max(each, key=lambda name: each[name])
    yield Line("Instructions, `wait_for`, `list_agents` and `signal`", size, [ours], "superwait", [theirs], within=0.5)
    yield Line(f"All {len(each)} tools", size, [sum(each.values())], under=7600)
    yield Line(f"The largest tool, `{largest}`", size, [each[largest]], under=4500)


def result(bench: Bench) -> Iterator[Line]:
    """The bytes, as compact JSON, of `wait_for`'s result for a quorum of the same three subagents, two of which have
    stopped with a one-line report."""
    seed = bench.random.random()

    def sample(tool: Tool) -> float:
        random = Random(seed)
        session = inputs.session_id(random)
        starts, stops = zip(
            *(inputs.agent_hooks(random, tool.project, session, words=6) for _ in range(3)), strict=True
        )
        for payload in (*starts, *stops[:2]):
            tool.run("hook", "claude", stdin=payload)
        agents = [start["agent_id"] for start in starts]
        with tool.serve() as server:
            server.call("wait_for", request={"agents": agents, "provider": "claude", "mode": "quorum", "quorum": 2})
            outcome = server.reply()["structuredContent"]
        reports = {card["result"] for card in matched(outcome, 2)}
        check(reports == {stop["last_assistant_message"] for stop in stops[:2]}, f"{tool.name} reported {reports}")
        return len(encode(outcome))

    sizes = bench.interleave(bench.pair(), sample, 1, warm_up=False)
    yield Line("A 2-of-3 quorum result", size, sizes["waitfold"], "superwait", sizes["superwait"], within=0.55)


ROWS: list[Row] = [schema, result]
