"""What is the same in every host."""

import copy
import subprocess

from .lab import PATIENCE, note, until
from .model import Model


class Host:
    """A subclass writes a user's own config, calls `set_up`, and adds `start`, `spawn`, `tool` and `shell`."""

    name = None

    def __init__(self, lab, dialect, env):
        self.lab, self.env = lab, env
        self.model = Model(dialect, lab.folder / f"{self.name}-requests.jsonl")
        self.main = self.model.actor("main")
        self.process = self.session = None

    @staticmethod
    def hook_table(commands):
        return {event: [{"hooks": [{"type": "command", "command": command}]}] for event, command in commands.items()}

    def set_up(self, *options):
        """Nothing edits the host's config after this."""
        setup = self.lab.spawn("waitfold", "setup", self.name, *options, env=self.env)
        output = setup.communicate(timeout=PATIENCE)[0]
        assert setup.returncode == 0, f"setup failed: {output}"

    def another_session(self):
        """Starts a second session of this host, in the same home and project."""
        other = copy.copy(self)
        other.main = self.model.actor("other")
        return other.start()

    def launch(self, args, interactive):
        argv = [self.lab.programs[self.name], *args]
        if interactive:
            plain_terminal = ["env", "-u", "TMUX", "-u", "TMUX_PANE", "TERM=xterm-256color"]
            self.tmux("new-session", "-d", "-x", "160", "-y", "100", "-c", self.lab.project, *plain_terminal, *argv)
        else:
            with (self.lab.folder / f"{self.name}-output.txt").open("ab") as output:
                self.process = self.lab.spawn(*argv, env=self.env, stdout=output, stderr=output)

    def use_node(self) -> None:
        """Puts the lab's Node on the host's PATH, without the programs that lie beside it."""
        folder = self.lab.folder / "node"
        folder.mkdir()
        (folder / "node").symlink_to(self.lab.programs["node"])
        self.env["PATH"] = f"{folder}:{self.lab.env['PATH']}"

    def finish(self) -> None:
        """Ends the main agent's turn, and any that a notification starts, until the host has exited cleanly."""

        def has_exited() -> bool:
            if self.main.is_asking():
                self.main.say("Done.")
            return self.process.poll() is not None

        until(f"{self.name} exits", has_exited)
        assert self.process.returncode == 0, f"{self.name} exited with {self.process.returncode}"

    def tmux(self, *args):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.lab.tmp / f"{self.name}.tmux", *args]
        return subprocess.check_output(command, env=self.lab.env | self.env, encoding="utf-8")

    def screen(self):
        text = self.tmux("capture-pane", "-p", "-J")
        (self.lab.folder / f"{self.name}-screen.txt").write_text(text, encoding="utf-8")
        return text

    def shows(self, text, times=1):
        """Waits until the terminal has this text on it."""
        until(f"the terminal shows {text!r}", lambda: self.screen().count(text) >= times)

    def press(self, *keys):
        """Keys have tmux's names, such as Enter and C-x."""
        note(f"the user presses {keys}")
        self.tmux("send-keys", *keys)

    def type(self, line):
        """Pastes a line and sends it. An Enter that came with the text would count as part of it."""
        note(f"the user types {line}")
        before = self.screen().count(line)
        self.tmux("send-keys", "-l", f"\x1b[200~{line}\x1b[201~")
        self.shows(line, times=before + 1)
        self.press("Enter")

    def wait_tool(self, *agents, **request):
        """A `wait_for` call. An agent is an actor, or a handle."""
        handles = [getattr(agent, "handle", agent) for agent in agents]
        return self.tool("wait_for", request={"agents": handles, **request} if handles else request)

    def wait(self, *agents, **request):
        """The main agent begins a wait."""
        return self.main.call(self.wait_tool(*agents, **request))

    def cli_wait(self, agent, *flags):
        """The arguments with which someone outside the host waits for one of its agents."""
        return ["--provider", self.name, "wait", "--session", self.session, "--agent", agent.handle, *flags]

    def reaches(self, agent, state):
        """Waits until waitfold gives the agent this state."""
        self.lab.waitfold(*self.cli_wait(agent, "--state", state, "--timeout", str(PATIENCE - 5)))
        note(f"{agent.name} is {state}")
