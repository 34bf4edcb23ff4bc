"""With too few descriptors, what cannot be seen must not be taken for gone, finished or absent."""

import os
import socket

from harness.process import Process, check, until
from harness.tool import Json, encode, matched

from .lab import Lab, agent, refused, signal, start, stop

CAUSES = ("Too many open files",)
# With fewer, the system cannot load a program.
FEWEST = 4
ENOUGH = 32


def few(lab: Lab) -> str:
    (lab.tool.project / "log").write_text("ready\n")
    lab.tool.signal("sent")
    lab.hook(start("busy"))
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    holding: list[Json] = [
        signal("sent"),
        {"kind": "file", "path": "log", "text": "ready"},
        {"kind": "tcp", "address": f"127.0.0.1:{listener.getsockname()[1]}"},
        {"kind": "command", "argv": ["/bin/true"]},
    ]
    pending: list[Json] = [
        agent("busy"),
        {"kind": "file", "path": "log", "event": "missing"},
        {"kind": "process", "pid": os.getpid()},
        {"kind": "job", "name": "busy"},
    ]
    limits = [*range(FEWEST, lab.size(ENOUGH, 16), lab.size(1, 2)), ENOUGH]
    answers, errors = 0, 0
    with listener, Process(lab.argv("run", "--name", "busy", "--", "/bin/cat"), lab.tool.project, None):
        until(lambda: bool(lab.run("jobs")["jobs"]), "the job runs")
        for limit in limits:
            tight = lab.under("prlimit", f"--nofile={limit}")
            results = [(tight.wait(target, timeout="10s"), "matched") for target in holding]
            results += [(tight.wait(target, timeout="30ms"), "timed_out") for target in pending]
            if "seq" in (sent := tight.run("signal", f"k{limit}")):
                sent = lab.wait(signal(f"k{limit}"))
            for result, expected in [*results, (sent, "matched")]:
                answers += 1
                if result["status"] != expected:
                    check(limit < ENOUGH, f"{limit} descriptors were not enough: {result}")
                    # A shortage may pass, so a wait can also go on, with the cause on its card.
                    if result["status"] != "timed_out" or CAUSES[0] not in result["pending"][0].get("error", ""):
                        refused(result, *CAUSES)
                    errors += 1
            if warning := tight.hook(stop(f"w{limit}")):
                check(any(cause in warning for cause in CAUSES), f"the hook said {warning}")
            else:
                matched(lab.wait(agent(f"w{limit}")))
    many = [{"kind": "file", "path": f"log{n}", "text": "ready"} for n in range(1000)]
    for target in many:
        (lab.tool.project / target["path"]).write_text("starting\n")
    waiter = lab.under("prlimit", "--nofile=256").spawn("wait")
    (lab.tool.project / "log999").write_text("ready\n")
    output, _ = waiter.communicate(encode({"targets": many, "mode": "any"}))
    check(b'"matched"' in output, f"1,000 logs with 256 descriptors: {output!r}")
    return f"{answers} answers with {FEWEST} to {ENOUGH} descriptors: {errors} clear errors, the rest right"
