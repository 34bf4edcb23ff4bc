"""Each stated limit, just under and far over, with a cap on memory and on CPU time."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from harness.process import check
from harness.tool import Json, encode, matched

from .lab import Lab, agent, answer, ask, refused, signal, stop

KIB, MIB = 1 << 10, 1 << 20
MEMORY = 512 * MIB
CPU_SECONDS = 20
HERE: Json = {"kind": "file", "path": "."}


def flood(lab: Lab, words: list[str], beginning: bytes) -> tuple[bytes, bytes]:
    """The output and the errors for an input that never ends."""
    child = lab.spawn(*words)
    assert child.stdin
    with suppress(BrokenPipeError):
        child.stdin.write(beginning)
        while True:
            child.stdin.write(b"x" * MIB)
    return child.communicate()


def requests(lab: Lab) -> None:
    count = lab.size(10_000, 500)
    keys = [f"{n:05}".ljust(8 * MIB // 10_000 - 32, "k") for n in range(count - 1)]
    logs = [{"kind": "file", "path": f"{n}.log", "regex": rf"^job {n} took \d+ ms$"} for n in range(count - 1)]
    with lab.serve() as server:
        for targets in ([*map(signal, keys), HERE], [*logs, HERE]):
            matched(lab.wait(*targets, mode="any"))
            matched(ask(server, "wait_for", targets=targets, mode="any"))
        handles = [str(n) for n in range(lab.size(800_000, 20_000))]
        refused(lab.wait(agents=handles), "limit of 10000")
        refused(ask(server, "wait_for", agents=handles), "limit of 10000")
        refused(json.loads(flood(lab, ["wait"], b'{"session": "')[0]), "8 MiB")
        server.process.write(b'{"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "')
        for _ in range(lab.size(600, 9)):
            server.process.write(b"x" * MIB)
        server.process.write(b'"}, "id": "last"}\n')
        refused(answer(server), "8 MiB")
        matched(ask(server, "wait_for", targets=[HERE]))


def signals(lab: Lab) -> None:
    with lab.serve() as server:
        data = {"text": "x" * (64 * KIB - len('{"text":""}'))}
        ask(server, "signal", key="large", data=data)
        check(matched(lab.wait(signal("large"), details=True))[0]["result"] == data, "the data was changed")
        refused(ask(server, "signal", key="huge", data={"text": "x" * 7 * MIB}), "64 KiB")


def reports(lab: Lab) -> None:
    for size in (MIB, lab.size(63, 3) * MIB):
        name, report = f"w{size}", "first" + "x" * (size - 9) + "last"
        check(not lab.hook(stop(name, report)), "the hook complained")
        kept = matched(lab.wait(agent(name), details=True))[0]["result"]
        is_marked = len(kept) <= MIB and "bytes cut" in kept and kept.startswith("first") and kept.endswith("last")
        check(kept == report if size <= MIB else is_marked, f"a report of {size} bytes was kept as {len(kept)}")


def payloads(lab: Lab) -> None:
    """Tiny values cost the most memory. Text is tried in `reports`."""
    rows = b"[0,1,2]," * (lab.size(63, 1) * MIB // 8)
    dense = encode(stop("dense"))[:-1] + b',"tool_response":[' + rows + b"[]]}"
    check(not lab.run("hook", "codex", stdin=dense)["warning"], "the hook complained")
    reply, warning = flood(lab, ["hook", "codex"], encode(stop("endless"))[:-1] + b',"more":"')
    check(json.loads(reply) == {} and b"64 MiB" in warning, f"an endless payload: {reply!r} {warning!r}")
    matched(lab.wait(agent("dense"), agent("endless")), 2)


def durations(lab: Lab) -> None:
    matched(lab.wait(HERE, timeout="365d"))
    with lab.serve() as server:
        server.block_on({"targets": [signal("soon")], "deadline": (datetime.now(UTC) + timedelta(364)).isoformat()})
        lab.tool.signal("soon")
        server.ready()
    refused(lab.wait(HERE, timeout=1e300), "365 days")
    refused(lab.wait(signal("never"), deadline="9999-01-01T00:00:00Z"), "365 days")


def each(lab: Lab) -> str:
    capped = lab.under("prlimit", f"--data={MEMORY}", f"--cpu={CPU_SECONDS}")
    for limit in (requests, signals, reports, payloads, durations):
        limit(capped)
    return f"every limit held within {MEMORY // MIB} MiB and {CPU_SECONDS} s of CPU for each process"
