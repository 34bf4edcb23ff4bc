"""Jobs: job objects, pipes, exit codes and logs."""

from wine import Case

# Two processes that note their pids and stay.
TREE = ["toy", "pid", "start", "toy pid stay", "say", "ready", "stay"]
SHARE_READ_AND_WRITE = 3


class Jobs(Case):
    def test_streams_and_the_exit_code_pass_through(self):
        line = ["run", "--name", "b", "--", "toy", "cat", "warn", "oops", "exit", 3]
        self.assertEqual(self.waitfold(*line, code=3, stdin=b"in\n"), "in\n")
        self.assertIn("oops", self.stderr)
        self.assertEqual(self.waitfold("wait", "--job", "b", code=1)["failed"][0]["exit_code"], 3)

    def test_an_exit_code_keeps_its_32_bits(self):
        for command in ["run", "wait --quiet --file ."]:
            self.assertEqual(self.end(self.toy("code", f"waitfold {command} -- toy exit 0xc0000100")), "0xc0000100\n")

    def test_a_missing_program(self):
        self.waitfold("run", "--", "nothing-here", code=127)

    def test_brief_and_tail_keep_the_last_lines(self):
        steps = [word for letter in "abcde" for word in ["say", letter]]
        self.assertEqual(self.waitfold("run", "--brief", "--name", "b", "--", "toy", *steps), "c\nd\ne\n")
        self.assertEqual(self.waitfold("logs", "b", "--tail", 2), "d\ne\n")

    def test_a_timeout_ends_the_tree(self):
        self.waitfold("run", "--timeout", "3s", "--name", "t", "--", *TREE, code=124)
        self.assertEqual(self.alive(self.pids(2)), [])
        self.assertEqual(self.waitfold("jobs")["jobs"][0]["state"], "killed")

    def test_kill_all_ends_every_tree(self):
        run = self.start("run", "--name", "a", "--", *TREE)
        self.pids(2)
        self.waitfold("run", "--detach", "--name", "b", "--", *TREE)
        pids = self.pids(4)
        wait = self.waiting("--job", "a")
        self.waitfold("kill", "--all")
        self.assertEqual(self.alive(pids), [])
        self.end(run, 137)
        self.assertEqual(self.end(wait, 1)["failed"][0]["state"], "killed")

    def test_what_a_job_leaves_behind_lives_on(self):
        self.assertEqual(self.start("run", "--", "toy", "start", "toy pid until go").wait(), 0)
        self.assertTrue(self.alive(self.pids(1)))
        self.write("go")

    def test_a_job_dies_with_its_wrapper_and_is_lost(self):
        wrapper = int(self.toy("start", "waitfold run --name l -- toy pid stay").stdout.readline())
        pids = self.pids(1)
        wait = self.waiting("--job", "l")
        self.end(self.toy("kill", wrapper))
        self.assertEqual(self.end(wait, 1)["failed"][0]["state"], "lost")
        self.assertEqual(self.alive(pids), [])

    def test_a_started_job_dies_with_its_waiter(self):
        waiter = int(self.toy("start", 'waitfold wait --start "toy pid stay" --signal never').stdout.readline())
        pids = self.pids(1)
        self.end(self.toy("kill", waiter))
        self.until(lambda: not self.alive(pids))

    def test_a_started_job_outlives_a_wait_with_no_command(self):
        self.waitfold("wait", "--start", "toy pid say up until go say bye", "--contains", "up", "--label", "s")
        self.assertTrue(self.alive(self.pids(1)))
        self.write("go")
        self.assertIn("bye", str(self.waitfold("wait", "--job", "s")))

    def test_a_started_job_that_crashes_fails_the_wait(self):
        output = self.waitfold("wait", "--start", "toy exit 3", "--signal", "never", "--", "toy", "say", "ran", code=1)
        self.assertEqual(output, "")

    def test_detach_leaves_a_job_object_like_that_of_node(self):
        self.end(self.toy("in-job", "0x3c00", "waitfold run --detach --name d -- toy until go say bye"))
        self.write("go")
        self.assertIn("bye", str(self.waitfold("wait", "--job", "d")))

    def test_detach_is_refused_in_a_job_object_that_would_end_it(self):
        toy = self.toy("in-job", "0x2000", "waitfold run --detach -- toy")
        self.end(toy, None)
        if "limits read back: 0" in self.stderr:
            self.skipTest("Wine's fault: the toy sets a job object's limits, and reads them back as 0")
        self.assertEqual(toy.returncode, 2)

    def test_a_long_log_is_followed_to_its_end(self):
        """Wine cannot replace an open file, so the follower may put the cut off. The next test sees it made."""
        steps = ["say", "up", "until", "go", "flood", 50, "say", "end"]
        self.waitfold("run", "--detach", "--name", "f", "--", "toy", *steps)
        follower = self.start("logs", "f", "--follow", "--grep", "^(up|end)")
        self.assertEqual(follower.stdout.readline().strip(), b"up")
        self.write("go")
        self.assertEqual(self.end(follower), "end\n")
        self.assertEqual(self.waitfold("logs", "f", "--tail", 1), "end\n")
        self.assertEqual([log.suffix for log in self.home.rglob("*.log*")], [".log"])

    def test_a_cut_is_put_off_while_another_program_has_the_log_open(self):
        steps = ["until", "go", "flood", 35, "say", "half", "until", "on", "flood", 2, "say", "end"]
        self.waitfold("run", "--detach", "--name", "f", "--", "toy", *steps)
        [log] = self.home.rglob("*.log")
        viewer = self.toy("hold", log, SHARE_READ_AND_WRITE, "", "pid", "until", "close")
        self.pids(1)
        self.write("go")
        self.until(lambda: log.read_bytes().endswith(b"half\r\n"))
        self.write("close")
        self.end(viewer)
        self.write("on")
        self.until(lambda: log.read_bytes().endswith(b"end\r\n"))
        self.waitfold("wait", "--job", "f")
        self.assertLess(log.stat().st_size, 8 << 20)
        self.assertEqual(list(self.home.rglob("*.log*")), [log])

    def test_prune_removes_logs(self):
        self.waitfold("run", "--", "toy", "say", "x")
        self.until(lambda: self.waitfold("prune", "--days", "0.000001")["deleted"] > 0)
        self.assertEqual(list(self.home.rglob("*.log")), [])
