"""What hosts use: set-up, hooks, the MCP server and rooms."""

import json
import shutil
import tomllib

from wine import DRIVE, Case, windows_path

CONFIGS = {
    "codex": (".codex/config.toml", b'model = "m"\r\n'),
    "claude": (".claude.json", b'{\r\n  "a": 1\r\n}\r\n'),
    "cursor": (".cursor/mcp.json", b'\xef\xbb\xbf{"mcpServers": {}}'),
    "gemini": (".gemini/settings.json", b"{}"),
    "opencode": (".config/opencode/opencode.json", b"{}"),
    "dsh": (".dsh/notes", b"x"),
}


class Setup(Case):
    def configs(self):
        files = [path for path in self.home.rglob("*") if path.is_file() and ".local" not in path.parts]
        return {path: path.read_bytes() for path in files}

    def test_each_host_is_set_up_and_restored(self):
        for host, (name, contents) in CONFIGS.items():
            with self.subTest(host):
                (self.home / name).parent.mkdir(parents=True, exist_ok=True)
                (self.home / name).write_bytes(contents)
                before = self.configs()
                self.assertEqual(self.waitfold("setup", host)["status"], "installed")
                self.assertEqual(self.waitfold("setup", host)["status"], "unchanged")
                findings = self.waitfold("doctor", host, code=None)["findings"]
                self.assertEqual([found for found in findings if found["check"] not in ["events", "hook_trust"]], [])
                self.waitfold("setup", host, "--remove")
                self.assertEqual(self.configs(), before)

    def test_the_profile_is_the_home_whatever_a_shell_says(self):
        self.cmd(f"set HOME={windows_path(self.folder)}&& waitfold setup claude && waitfold signal done")
        self.assertTrue((self.home / ".claude.json").exists())
        self.assertEqual(list(self.folder.iterdir()), [])
        self.waitfold("wait", "--signal", "done", "--timeout", 10)

    def test_a_home_with_a_space(self):
        self.use_home("Zoë Müller")
        programs = shutil.copytree(DRIVE / "bin", self.home / ".cargo/bin")
        self.end(self.spawn(windows_path(programs / "waitfold.exe"), "setup", "codex"))
        hooks = json.loads((self.home / ".codex/hooks.json").read_text())["hooks"]
        event = {"hook_event_name": "SubagentStop", "session_id": "s", "agent_id": "w"}
        self.cmd(hooks["SubagentStop"][0]["hooks"][0]["command"], stdin=json.dumps(event).encode())
        server = tomllib.loads((self.home / ".codex/config.toml").read_text())["mcp_servers"]["waitfold"]
        call = self.serve(server["command"], *server["args"])
        self.assertIn('"matched"', call("wait_for", request={"agents": ["w"], "timeout": 10}))

    def test_a_home_that_no_hook_line_can_name_stops_only_that_host(self):
        self.use_home("O'Brien")
        for name in [".codex", ".claude"]:
            (self.home / name).mkdir()
        report = self.waitfold("setup", code=2)
        self.assertEqual(report["hosts"], ["claude"])
        self.assertIn("--db", report["failed"][0]["problem"])
        store = windows_path(self.folder / "store/events.sqlite3")
        self.assertEqual(sorted(self.waitfold("--db", store, "setup")["hosts"]), ["claude", "codex"])


class Agents(Case):
    def test_hooks_end_a_wait(self):
        for host in ["claude", "codex"]:
            self.hook(host, "SubagentStart", host + "-1")
            wait = self.waiting("--provider", host, "--agent", host + "-1")
            self.hook(host, "SubagentStop", host + "-1", last_assistant_message="all good")
            self.assertIn("all good", str(self.end(wait)))

    def test_the_gate(self):
        call = self.serve()
        self.write("f")
        file = {"kind": "file", "path": windows_path(self.folder / "f").upper()}
        request = {"targets": [file, {"kind": "command", "argv": ["toy"]}], "timeout": 10}
        self.assertIn("waitfold allow command toy", call("wait_for", request=request))
        self.waitfold("allow", "command", "toy")
        self.assertIn('"matched"', call("wait_for", request=request))

    def test_a_room_is_the_same_in_any_letter_case(self):
        first = ["room", "--agent", "a"]
        self.assertEqual(self.waitfold(*first, "wait")["status"], "your_turn")
        second = self.start("room", "--agent", "b", "wait", "--path", windows_path(self.folder).upper())
        self.until(lambda: '"b"' in json.dumps(self.waitfold(*first, "state")))
        self.waitfold(*first, "release", "--status", "done", "--next-action", "review")
        self.assertEqual(self.end(second)["handoff"]["status"], "done")
