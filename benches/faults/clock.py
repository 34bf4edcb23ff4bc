"""The wall clock jumps by a day. Only the binary's does, through libfaketime."""

import subprocess
import time
from datetime import datetime
from pathlib import Path

from harness.process import check
from harness.tool import matched

from .lab import ONE_LOOK, Lab, agent, answer, signal, start, stop

DAY = 86_400


def jumps(lab: Lab) -> str:
    libraries = [path for under in ("lib*", "lib/*") for path in Path("/usr").glob(f"{under}/faketime/*MT.so.1")]
    check(libraries, "libfaketime is not installed")
    if not lab.tool.project.is_relative_to("/dev/shm"):
        # It leaves a semaphore there for each process that is killed.
        subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    offset = lab.tool.project / "clock"

    def jump_to(seconds: int) -> None:
        offset.with_suffix(".new").write_text(f"{seconds:+}\n")
        offset.with_suffix(".new").replace(offset)

    settings = ["FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
    lab = lab.under(f"LD_PRELOAD={libraries[0]}", f"FAKETIME_TIMESTAMP_FILE={offset}", *settings)
    jump_to(-DAY)
    deadline = datetime.fromisoformat(lab.wait(signal("never"), timeout=ONE_LOOK)["deadline"])
    check(deadline.timestamp() < time.time() - DAY / 2, "libfaketime has no hold on this binary")

    for jump in (DAY, -DAY):
        jump_to(0)
        log = lab.tool.project / f"log{jump}"
        log.write_text("starting\n")
        with lab.serve() as short, lab.serve() as long:
            settled = {"kind": "file", "path": log.name, "regex": "^ready$", "settle": "1s"}
            long.block_on({"targets": [signal(log.name), settled], "timeout": "7d"})
            # Forwards, it is as after a laptop's sleep. Backwards, the timeout must not grow by a day.
            short.call("wait_for", targets=[signal("never")], timeout="1h" if jump > 0 else "2s")
            if jump > 0:
                short.process.await_sleep()
            log.write_text("ready")
            lab.wait(signal("never"), timeout="200ms")
            jump_to(jump)
            lab.run("signal", log.name)
            long.ready(2)
            result = answer(short)
            check(result["status"] == "timed_out", f"after a jump of {jump} s: {result}")

        jump_to(0)
        again, once = f"again{jump}", f"once{jump}"
        for payload in (start(again), stop(again, "first"), start(once), stop(once)):
            lab.hook(payload | {"turn_id": "1"})
        jump_to(jump)
        matched(lab.wait(agent(once)))
        lab.hook(start(again) | {"turn_id": "2"})
        result = lab.wait(agent(again), timeout=ONE_LOOK)
        check(result["status"] == "timed_out", f"an agent that is at work again, after a jump of {jump} s: {result}")
        lab.hook(stop(again, "second") | {"turn_id": "2"})
        check(matched(lab.wait(agent(again)))[0]["result"] == "second", "the earlier report was given")
    return "timeouts, signals, settling files and agents, a day forwards and a day backwards"
