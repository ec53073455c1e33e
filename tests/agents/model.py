"""A scripted model, and the driver that runs one real client against it.

Run as a program, inside a network namespace that has only loopback: `model.py PLAN.json`.
The model takes its next action whenever it is asked for the main task. Before some, a person acts.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8099
TASK = "MAINTASK"

_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def anthropic(number, call):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "done"}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"m{number}", "role": "assistant", "model": "m", "content": [], "usage": usage}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"type": "message"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(number, call):
    item = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "done"}],
    }
    if call and isinstance(call[1], str):
        item = {
            "type": "custom_tool_call",
            "call_id": f"c{number}",
            "name": call[0],
            "input": call[1],
        }
    elif call:
        item = {"type": "function_call", "call_id": f"c{number}", "name": call[0]}
        item["arguments"] = json.dumps(call[1])
    return [
        {"type": "response.created", "response": {"id": f"r{number}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"r{number}"}},
    ]


def gemini(number, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


def chat(number, call):
    delta = {"role": "assistant", "content": "done"}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {
            "tool_calls": [
                {"index": 0, "id": f"c{number}", "type": "function", "function": function}
            ]
        }
    finish = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    return [{"choices": [{"index": 0, "delta": delta}]}, {"choices": [finish]}]


DIALECTS = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    "/v1beta": gemini,
    "/v1/chat": chat,
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        server, call = self.server, None
        server.requests.append(body)
        if TASK in body and json.loads(body).get("tools") and "count_tokens" not in self.path:
            while server.actions and isinstance(server.actions[0], str):
                subprocess.run(server.actions.pop(0), shell=True, check=True)
            call = server.actions.pop(0) if server.actions else None
        dialect = next(form for start, form in DIALECTS.items() if self.path.startswith(start))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in dialect(len(server.requests), call):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if dialect is chat:
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


def main(path):
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        sys.exit("This must run in a network namespace of its own.")
    with socket.socket() as probe:
        fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    plan = json.loads(path.read_text())
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.actions, server.requests = plan["actions"], []
    threading.Thread(target=server.serve_forever, daemon=True).start()
    done = subprocess.run(plan["command"], stdin=subprocess.DEVNULL, timeout=150)
    path.with_name("requests.json").write_text(json.dumps(server.requests))
    sys.exit(done.returncode)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
