"""A scripted model on loopback that speaks OpenAI chat and responses, Anthropic and Gemini.

    with ModelServer([Shell("echo hi > a.txt"), Say("Done.")]) as server:
        ...  # point a CLI at server.url; real_clis.py knows how
    server.requests  # every Request, in order
    server.served    # the Tokens of all replies

A script is a list or a function. A list gives the nth reply of each conversation, and its last entry repeats,
so parallel runs can share it. A function takes the Request and returns the reply; it may block.
"""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loopscore.records import Tokens


@dataclass
class Say:
    text: str


@dataclass
class Call:
    """Call the offered tool whose name ends in `tool`."""

    tool: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Shell:
    """Run a command through whichever shell tool the CLI offers."""

    command: str


@dataclass
class Fail:
    status: int
    message: str = "scripted failure"
    code: str | None = None


@dataclass
class Break:
    """Begin a reply, and then send an error in the stream."""

    message: str


class Cut:
    """Begin a reply, and end the stream before its end."""


class Drop:
    """Close the connection without a reply."""


class Overflow:
    """Say that the context is full, as this format's own provider does."""


class Refuse:
    """Decline to answer, as this format's own provider does."""


class Hang:
    """Never answer."""


SHELL_TOOLS = {"bash": "command", "Bash": "command", "run_shell_command": "command", "exec_command": "cmd"}
ERRORS = {
    400: ("invalid_request_error", "INVALID_ARGUMENT"),
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    429: ("rate_limit_error", "RESOURCE_EXHAUSTED"),
}


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """The whole request as JSON: system prompt, messages and tools."""
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def model(self):
        return self.body.get("model") or re.search(r"models/([^:]+)", self.path)[1]

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body.get("contents")

    @property
    def step(self):
        """How many replies this conversation has had."""
        return sum(
            message.get("role") in ("assistant", "model")
            or message.get("type") in ("function_call", "custom_tool_call")
            for message in self.messages
        )

    @property
    def tools(self):
        """Name to namespace, which only the responses format has."""
        found = {}
        for tool in self.body.get("tools", []):
            for member in (
                tool.get("functionDeclarations") or tool.get("tools") or [tool.get("function", tool)]
            ):
                found[member.get("name", "")] = tool.get("name") if "tools" in tool else None
        return found


class ModelServer(ThreadingHTTPServer):
    def __init__(self, script, *, usage=True, headers=()):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.usage = usage  # False: a provider that counts nothing
        self.reply_headers = dict(headers)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.served = Tokens()
        self.closing = threading.Event()
        self.lock = threading.Lock()
        self.ids = itertools.count(1)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def reply_to(self, request):
        self.requests.append(request)
        if callable(self.script):
            return self.script(request)
        return self.script[min(request.step, len(self.script) - 1)]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = next(
            (wire for ending, wire in WIRES.items() if self.path.split("?")[0].endswith(ending)), None
        )
        if not wire:
            return self.send_error(404)
        request = Request(
            self.path, {key.lower(): value for key, value in self.headers.items()}, json.loads(body)
        )
        reply = self.server.reply_to(request)
        if isinstance(reply, Hang):
            return self.server.closing.wait()
        if isinstance(reply, Drop):
            return None
        if isinstance(reply, Overflow):
            reply = Fail(400, OVERFLOWS[wire], "context_length_exceeded")
        if isinstance(reply, Fail):
            kind, status = ERRORS.get(reply.status, ("api_error", "UNAVAILABLE"))
            code = reply.status if wire is _gemini else reply.code
            error = {"type": kind, "status": status, "code": code, "message": reply.message}
            return self.send(reply.status, "application/json", json.dumps({"type": "error", "error": error}))
        if isinstance(reply, Cut | Break):
            return self.stream(_unfinished(wire, request, reply))
        with self.server.lock:
            n = next(self.server.ids)
            # No two counts are alike, so a column that is swapped or counted twice shows.
            tokens = Tokens(input=1000 + n, cached_input=300 + n, output=50 + n, reasoning=20 + n)
            if wire is _anthropic:
                tokens.cache_write = 100 + n
            tokens = tokens if self.server.usage else Tokens()
            self.server.served += tokens
        if isinstance(reply, Refuse):
            return self.stream(_refusal(wire, request, tokens, n))
        events = list(wire(request, _offered(reply, request), tokens, n))
        return self.stream(events, "data: [DONE]\n\n" if wire is _chat else "")

    def stream(self, events, ending=""):
        lines = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
        stream = "".join(
            f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True)
        )
        self.send(200, "text/event-stream", stream + ending)

    def send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        for name, value in self.server.reply_headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())


def _offered(reply, request):
    """The reply in terms of the request's tools. A call of one that is not offered goes out as it is."""
    if isinstance(reply, Shell) and "input" in request.body and not request.tools:
        # Codex gives its newer models one tool, which runs JavaScript.
        return Call("exec", f"text(await tools.exec_command({json.dumps({'cmd': reply.command})}))")
    if isinstance(reply, Shell):
        tool = next((name for name in request.tools if name in SHELL_TOOLS), "bash")
        described = {} if tool == "exec_command" else {"description": "Run a command"}
        return Call(tool, {SHELL_TOOLS[tool]: reply.command, **described})
    if isinstance(reply, Call) and reply.tool not in request.tools:
        return Call(
            next((name for name in request.tools if name.endswith(reply.tool)), reply.tool), reply.arguments
        )
    return reply


def _unfinished(wire, request, reply):
    events = list(wire(request, Say("Let me"), Tokens(), 0))
    begun = events[:3] if wire is _anthropic else events[:1]
    if wire is _gemini:
        del begun[0]["candidates"][0]["finishReason"], begun[0]["usageMetadata"]
    if isinstance(reply, Cut):
        return begun
    error = {"type": "api_error", "code": "unheard_of", "message": reply.message}
    if wire is _responses:
        return [*begun, {"type": "response.failed", "response": {"id": "response_0", "error": error}}]
    return [*begun, {"type": "error", "error": error} if wire is _anthropic else {"error": error}]


def _refusal(wire, request, tokens, n):
    events = list(wire(request, Say(""), tokens, n))
    if wire is _responses:
        ending = {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []}
        return [events[0], {"type": "response.incomplete", "response": events[-1]["response"] | ending}]
    text = json.dumps(events).replace('"stop"', '"content_filter"').replace('"STOP"', '"SAFETY"')
    return json.loads(text.replace('"end_turn"', '"refusal"'))


def _openai_usage(tokens, prompt, completion):
    return {
        f"{prompt}_tokens": tokens.input + tokens.cached_input,
        f"{prompt}_tokens_details": {"cached_tokens": tokens.cached_input},
        f"{completion}_tokens": tokens.output + tokens.reasoning,
        f"{completion}_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.total,
    }


def _chat(request, reply, tokens, n):
    chunk = {"id": f"chat_{n}", "object": "chat.completion.chunk", "created": 1, "model": request.model}
    if isinstance(reply, Say):
        delta, reason = {"content": reply.text}, "stop"
    else:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        call = {"index": 0, "id": f"call_{n}", "type": "function", "function": function}
        delta, reason = {"tool_calls": [call]}, "tool_calls"
    yield chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    usage = _openai_usage(tokens, "prompt", "completion")
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


def _responses(request, reply, tokens, n):
    item = {"id": f"item_{n}", "status": "completed"}
    if isinstance(reply, Say):
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
    elif isinstance(reply.arguments, str):
        item |= {
            "type": "custom_tool_call",
            "call_id": f"call_{n}",
            "name": reply.tool,
            "input": reply.arguments,
        }
    else:
        item |= {"type": "function_call", "call_id": f"call_{n}", "name": reply.tool}
        item |= {"arguments": json.dumps(reply.arguments), "namespace": request.tools.get(reply.tool)}
    response = {"id": f"response_{n}", "object": "response", "created_at": 1, "model": request.model}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    ending = {"status": "completed", "output": [item], "usage": _openai_usage(tokens, "input", "output")}
    yield {"type": "response.completed", "response": response | ending}


def _anthropic(request, reply, tokens, n):
    usage = {
        "input_tokens": tokens.input,
        "cache_read_input_tokens": tokens.cached_input,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": min(tokens.output, 1),
    }
    message = {
        "id": f"msg_{n}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
    }
    if isinstance(reply, Say):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
    else:
        block = {"type": "tool_use", "id": f"toolu_{n}", "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn" if isinstance(reply, Say) else "tool_use"},
        "usage": {
            "output_tokens": tokens.output + tokens.reasoning,
            "output_tokens_details": {"thinking_tokens": tokens.reasoning},
        },
    }
    yield {"type": "message_stop"}


def _gemini(request, reply, tokens, n):
    said = isinstance(reply, Say)
    part = {"text": reply.text} if said else {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    yield {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "modelVersion": request.model,
        "responseId": f"response_{n}",
        "usageMetadata": {
            "promptTokenCount": tokens.input + tokens.cached_input,
            "cachedContentTokenCount": tokens.cached_input,
            "candidatesTokenCount": tokens.output,
            "thoughtsTokenCount": tokens.reasoning,
            "totalTokenCount": tokens.total,
        },
    }


WIRES = {
    "/chat/completions": _chat,
    "/responses": _responses,
    "/messages": _anthropic,
    ":streamGenerateContent": _gemini,
}
OVERFLOWS = {
    _chat: "This model's maximum context length is 128000 tokens.",
    _responses: "Your input exceeds the context window of this model.",
    _anthropic: "prompt is too long: 204291 tokens > 200000 maximum",
    _gemini: "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
}
