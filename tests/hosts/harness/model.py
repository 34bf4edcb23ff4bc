"""A model on loopback that holds every request open until the scenario answers it.

A step therefore happens when the scenario says so, however slow the machine is.
"""

import itertools
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from .lab import note, until, watchers

# Longer than the two seconds for which waitfold holds a stop back in case the agent restarts.
QUIET_SECONDS = 3
MARKER = re.compile(r"\[\[(\w+)\]\]")
IDS = itertools.count(1)


class Tool(NamedTuple):
    """A tool call. Text in place of arguments is for a free-form tool."""

    name: str
    arguments: dict | str
    namespace: str | None = None


class Request:
    def __init__(self, headers, body):
        self.headers, self.body, self.text = headers, body, json.dumps(body, ensure_ascii=False)
        self.answer, self.answered = None, threading.Event()

    def give(self, answer):
        """An answer is a final message, a list of (id, Tool), or an HTTP status."""
        self.answer = answer
        self.answered.set()


class Actor:
    """The model of one agent: the one whose task holds the marker [[name]]."""

    def __init__(self, name, dialect):
        self.name, self.dialect, self.requests = name, dialect, []
        self.marker, self.handle, self.failure = f"[[{name}]]", None, None

    def hears(self, text=""):
        """Waits for an unanswered request that holds this text."""

        def look():
            request = self.requests[-1] if self.requests else None
            return request and not request.answered.is_set() and text in request.text and request

        return until(f"{self.name} asks the model, having heard {text!r}", look)

    def say(self, text):
        """Ends the turn."""
        self.hears().give(text)
        note(f"{self.name} says {text}")

    def is_asking(self):
        return bool(self.requests) and not self.requests[-1].answered.is_set()

    def say_until(self, text, call):
        """Ends each turn with this text until another agent's call has ended. A notification can start a turn."""

        def has_ended():
            if self.is_asking():
                self.say(text)
            return call.ends_within(0)

        until(f"{call.id} returns", has_ended)

    def rest(self, text):
        """Ends the turn, and any turn that a notification starts soon afterwards."""
        self.say(text)
        time.sleep(QUIET_SECONDS)
        if self.is_asking():
            self.rest(text)

    def call(self, tool):
        return self.call_together(tool)[0]

    def call_together(self, *tools):
        calls = [(f"toolu_{next(IDS)}", tool) for tool in tools]
        self.hears().give(calls)
        note(f"{self.name} calls {calls}")
        return [Call(self, call_id) for call_id, _ in calls]

    def fail(self, status):
        """Answers this request, and each retry, with an HTTP error."""
        request, self.failure = self.hears(), status
        request.give(status)
        note(f"{self.name} fails with {status}")


class Call:
    """A tool call that the host is carrying out."""

    def __init__(self, actor, call_id):
        self.actor, self.id, self.asked_before = actor, call_id, len(actor.requests) - 1

    def _outputs(self):
        requests = self.actor.requests[self.asked_before :]
        return [text for request in requests for text in self.actor.dialect.outputs(request, self.id)]

    def output(self):
        """Waits for the call to end, and returns the text that the model was shown."""
        text = until(f"{self.id} of {self.actor.name} returns", self._outputs)[0]
        note(f"{self.id} gave {text}")
        return text

    def result(self):
        """The JSON object in that text."""
        text = self.output()
        assert "{" in text, f"no JSON in {text!r}"
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]

    def begun(self) -> "Call":
        """Waits until this wait has had its first look."""
        until("the wait has begun", lambda: watchers() or self._outputs())
        return self

    def holds(self):
        """Asserts that this wait has begun and goes on. A slow machine cannot make that fail."""
        self.begun()
        assert not self.ends_within(QUIET_SECONDS), f"the wait ended early: {self._outputs()[0]}"

    def ends_within(self, seconds):
        time.sleep(seconds)
        return bool(self._outputs())


class Model(ThreadingHTTPServer):
    """`dialect` knows the API: actor_name(request), outputs(request, call_id) and events(request)."""

    def __init__(self, dialect, log):
        super().__init__(("127.0.0.1", 0), Handler)
        self.dialect, self.log, self.actors, self.lock = dialect, log, {}, threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def actor(self, name):
        return self.actors.setdefault(name, Actor(name, self.dialect))

    def receive(self, request):
        with self.lock, self.log.open("a") as log:
            name = self.dialect.actor_name(request)
            print(json.dumps({"actor": name, "headers": dict(request.headers), "body": request.body}), file=log)
            if name is None:
                return request.give("A side request, such as for a title.")
            actor = self.actor(name)
            if actor.failure:
                request.give(actor.failure)
            actor.requests.append(request)

    def handle_error(self, request, client_address):
        # A host hangs up on the request of an agent that it stops.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


def frame(event: dict | str) -> str:
    """A server-sent event, which is named if it has a type. Text is sent as it is."""
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_HEAD(self):
        self.send(200, "")

    def do_GET(self):
        self.send(404, "{}")

    def do_POST(self):
        request = Request(self.headers, json.loads(self.rfile.read(int(self.headers["content-length"]))))
        if "count_tokens" in self.path:
            return self.send(200, json.dumps({"input_tokens": len(request.text) // 4}))
        self.server.receive(request)
        request.answered.wait()
        if isinstance(request.answer, int):
            error = {"type": "invalid_request_error", "message": "scripted failure"}
            return self.send(request.answer, json.dumps({"type": "error", "error": error}))
        events = self.server.dialect.events(request)
        self.send(200, "".join(map(frame, events)), "text/event-stream")
