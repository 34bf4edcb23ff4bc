"""The README's examples, but for the one that needs GitHub. A batch file stands in for npm, as on Windows it is one."""

from wine import Case, free_port, windows_path


class Readme(Case):
    def setUp(self):
        super().setUp()
        self.port = free_port()
        dev = f'toy pid say "ready in 5 ms" serve {self.port}'
        test = 'toy say "error: 1 test failed" exists fixed'
        self.write("tools/npm.cmd", f'@echo off\r\nif "%1"=="run" {dev}\r\nif "%1"=="test" {test}\r\n')
        self.write("tools/npm", "#!/bin/sh\n")
        self.variables["WINEPATH"] += ";" + windows_path(self.folder / "tools")

    def test_the_first_line_prints_up_each_time(self):
        server = ["--start", f"toy serve {self.port}", "--http", f"localhost:{self.port}"]
        for _ in range(2):
            self.assertEqual(self.waitfold("wait", "--quiet", *server, "--", "cmd", "/c", "echo", "up"), "up\n")

    def test_audit_and_setup(self):
        (self.home / ".codex/sessions").mkdir(parents=True)
        self.waitfold("audit")
        self.assertEqual(self.waitfold("setup")["hosts"], ["codex"])
        self.assertEqual(self.waitfold("setup", "--remove")["status"], "removed")

    def test_a_brief_run_says_why_it_failed(self):
        self.assertIn("1 test failed", self.waitfold("run", "--brief", "--", "npm", "test", code=1))

    def test_a_server_for_one_command(self):
        line = ["wait", "--start", "npm run dev", "--http", f"localhost:{self.port}", "--", "npm", "test"]
        self.waitfold(*line, code=1)
        self.write("fixed")
        self.waitfold(*line)
        self.assertEqual(self.alive(self.pids(2)), [])

    def test_a_server_in_the_background(self):
        for count in [1, 2]:
            self.waitfold("run", "--detach", "--replace", "--name", "dev", "--", "npm", "run", "dev")
            self.waitfold("wait", "--job", "dev", "--contains", "ready in")
            pids = self.pids(count)
            self.assertEqual(self.alive(pids), pids[-1:])
        for flags in [["--tail", 20], ["--errors"], ["--grep", "^ready.*ms$"]]:
            self.assertIn("ready in 5 ms", self.waitfold("logs", "dev", *flags))
        self.assertIn("running", [job["state"] for job in self.waitfold("jobs")["jobs"]])
        self.waitfold("kill", "dev")
        self.assertEqual(self.alive(pids), [])

    def test_an_agent_waits_for_reviewers_and_a_build(self):
        call = self.serve()
        reviewers = ["review-a", "review-b"]
        request = {"agents": reviewers, "jobs": ["build"], "wake_on": [{"kind": "signal", "key": "blocker"}]}
        self.waitfold("run", "--detach", "--name", "build", "--", "toy", "until", "go")
        for agent in reviewers:
            self.hook("claude", "SubagentStart", agent)
        self.assertIn('"timed_out"', call("wait_for", request=request | {"timeout": 1}))
        for agent in reviewers:
            self.hook("claude", "SubagentStop", agent)
        self.write("go")
        self.assertIn('"matched"', call("wait_for", request=request | {"timeout": 30}))
