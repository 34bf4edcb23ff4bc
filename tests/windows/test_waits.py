"""Waits: the store, files, processes, commands and the network."""

import signal
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from wine import Case

SHARE_NOTHING = 0
SHARE_READ_AND_WRITE = 3


class Store(Case):
    def test_ten_writers_at_once(self):
        writers = [self.start("signal", f"key-{number}") for number in range(10)]
        self.assertEqual(len({self.end(writer)["seq"] for writer in writers}), 10)

    def test_a_quorum_of_signals(self):
        wait = self.waiting("--signal", "a", "--signal", "b", "--signal", "c", "--quorum", 2)
        self.waitfold("signal", "a")
        self.waitfold("signal", "c", "--data", '{"tests": 42}')
        self.assertEqual(self.end(wait)["ready"][1]["result"], {"tests": 42})

    def test_cancel_and_resume(self):
        wait = self.waiting("--signal", "a")
        [name] = self.open_waits()
        self.waitfold("cancel", name)
        self.assertEqual(self.end(wait, None)["status"], "cancelled")
        self.waitfold("signal", "a")
        self.waitfold("wait", "--resume", name)


class Files(Case):
    def test_new_folders_letter_case_and_changes(self):
        self.write("lock")
        self.write("edit")
        wait = self.waiting("--file", r"new\dëep\out", "--file", "LOCK", "--missing", "--file", "edit", "--changed")
        self.write("new/dëep/out")
        (self.folder / "lock").unlink()
        self.write("edit", "x")
        self.end(wait)

    def test_utf16_and_rotation(self):
        (self.folder / "a.log").write_bytes("Ready\r\n".encode("utf-16"))
        self.write("b.log", "old\n")
        wait = self.waiting("--file", "a.log", "--regex", "^Ready$", "--file", "b.log", "--contains", "Up")
        self.cmd("ren b.log b.1 && echo Up> b.log")
        self.end(wait)

    def test_a_log_that_its_writer_keeps_open(self):
        wait = self.waiting("--file", "dev.log", "--contains", "Ready")
        self.toy("hold", "dev.log", SHARE_READ_AND_WRITE, "Ready", "stay")
        self.end(wait)

    def test_a_lock_at_the_start_is_waited_out(self):
        self.toy("hold", "dev.log", SHARE_NOTHING, "Ready", "pid", "until", "go")
        self.pids(1)
        wait = self.waiting("--file", "dev.log", "--contains", "Ready")
        self.write("go")
        self.end(wait)

    def test_new_only_skips_just_what_a_locked_log_held(self):
        self.toy("hold", "dev.log", SHARE_NOTHING, "Ready before", "pid", "until", "go")
        self.pids(1)
        wait = self.waiting("--file", "dev.log", "--contains", "Ready", "--new-only")
        # The lock does not keep out a program that runs outside Wine.
        with open(self.folder / "dev.log", "a") as log:
            log.write("Ready after\n")
        self.write("go")
        self.assertEqual(self.end(wait)["ready"][0]["line"], "Ready after")

    def test_a_watched_folder_can_be_made_again(self):
        self.write("dist/old.js")
        wait = self.waiting("--file", "dist/app.js")
        self.cmd(r"rmdir /s /q dist && mkdir dist && echo x> dist\app.js")
        self.end(wait)

    def test_paths_of_git_bash_and_devices_are_refused(self):
        for path in ["/tmp/x", r"\\.\pipe\x"]:
            self.waitfold("wait", "--file", path, code=2)


class Processes(Case):
    def test_a_pid(self):
        self.toy("pid", "until", "go")
        wait = self.waiting("--process", *self.pids(1))
        self.write("go")
        self.assertEqual(self.end(wait)["ready"][0]["state"], "exited")
        self.waitfold("wait", "--process", 99996, code=2)

    def test_a_match_needs_no_folder_or_exe(self):
        self.toy("pid", "until", "go")
        self.pids(1)
        self.waitfold("wait", "--process-match", "toy pid until go", "--timeout", 1, code=124)
        self.write("go")

    def test_a_match_on_arguments(self):
        self.toy("pid", "until", "needle")
        self.pids(1)
        self.variables["WINEDEBUG"] = "-all,fixme+process"
        result = self.waitfold("wait", "--process-match", "until needle", "--timeout", 1, code=None)
        self.write("needle")
        if "info_class=60" in self.stderr:
            self.skipTest("Wine's fault: it logs that it lacks ProcessCommandLineInformation (class 60)")
        self.assertEqual(result["status"], "timed_out")

    def test_commands(self):
        streaming = ["--command", "toy say up stay", "--streams", "--contains", "up"]
        wait = self.waiting("--command", 'toy exists "a b"', *streaming)
        self.write("a b")
        self.end(wait)

    def test_ctrl_c_ends_a_commands_tree(self):
        wait = self.start("wait", "--command", 'toy pid start "toy pid stay" stay')
        pids = self.pids(2)
        wait.send_signal(signal.SIGINT)
        self.end(wait, 130)
        self.assertEqual(self.alive(pids), [])


class Network(Case):
    def test_tcp(self):
        with socket.socket() as server:
            server.bind(("127.0.0.1", 0))
            wait = self.waiting("--tcp", server.getsockname()[1])
            server.listen()
            self.end(wait)
            self.waitfold("await", "--timeout", 10, "--tcp-port", server.getsockname()[1])

    def test_https_needs_a_trusted_certificate(self):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response_only(200)
                self.end_headers()

        request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=test -addext"
        names = "subjectAltName=IP:127.0.0.1"
        subprocess.run([*request.split(), names], cwd=self.folder, capture_output=True, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / "certificate", self.folder / "key")
        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Handler))
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        self.addCleanup(server.shutdown)
        wait = ["wait", "--http", f"https://127.0.0.1:{server.server_port}/"]
        self.waitfold(*wait, "--ca-file", "certificate")
        self.assertNotEqual(self.waitfold(*wait, "--timeout", 2, code=None)["status"], "matched")
