"""Stand-ins for llama-server and its package, for tests of everything around them."""

import asyncio
import os
import sys
import zipfile

from hermes_tui.models.local.engine import SERIES

# What the model's file holds after its first four bytes says how the server behaves.
SERVER = """
import json, os, sys, time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

def serve(model, port, window, key):
    mood = open(model, "rb").read(20)[4:]
    with open(model + ".seen", "w") as seen:
        json.dump({"arguments": sys.argv, "env": dict(os.environ), "folder": os.getcwd()}, seen)
    if mood == b"broken":
        print("load\\n0.01 E error loading model: unknown model architecture: 'x'\\nexiting due to error", flush=True)
        os._exit(1)

    if (projector := os.environ.get("LLAMA_ARG_MMPROJ")) and open(projector, "rb").read() == b"GGUFbroken":
        print("error: mismatch between text model and mmproj", flush=True)
        os._exit(1)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            caps = {"supports_tools": mood != b"toolless"}
            props = {"default_generation_settings": {"n_ctx": min(window, 20000)}, "chat_template_caps": caps}
            self.reply(json.dumps(props), "application/json")

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            if mood == b"dies" and not os.path.exists(model + ".died"):
                open(model + ".died", "w").close()
                os._exit(1)
            chunk = {"choices": [{"index": 0, "delta": {"content": "Ready."}, "finish_reason": "stop"}]}
            self.reply(f"data: {json.dumps(chunk)}\\n\\ndata: [DONE]\\n\\n", "text/event-stream")

        def reply(self, text, kind):
            allowed = self.headers["Authorization"] == f"Bearer {key}"
            self.send_response(503 if mood == b"slow" else 200 if allowed else 401)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
"""
PROGRAM = """
option = lambda name: sys.argv[sys.argv.index(name) + 1]
serve(option("--model"), int(option("--port")), int(option("--ctx-size")), os.environ["LLAMA_API_KEY"])
"""
PACKAGE = """
from types import SimpleNamespace as Box
CommonParams = lambda: Box(model=Box(), cpuparams=Box(), cpuparams_batch=Box())
Server = lambda params: serve(params.model.path, params.port, params.n_ctx, params.api_keys[0])
"""


def put_on_path(folder, monkeypatch):
    program = folder / "bin/llama-server"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}\n{SERVER}{PROGRAM}")
    program.chmod(0o700)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


def offer_package(folder, monkeypatch):
    """No llama.cpp is installed, and pip finds only the stand-in's wheel. Returns that wheel."""
    wheel = folder / f"xllamacpp-{SERIES}.1-py3-none-any.whl"
    info = f"xllamacpp-{SERIES}.1.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("xllamacpp/__init__.py", SERVER + PACKAGE)
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: xllamacpp\nVersion: {SERIES}.1\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    monkeypatch.setenv("PATH", str(folder / "empty"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return wheel


def model_file(folder, mood=""):
    path = folder / "my model.gguf"
    path.write_bytes(b"GGUF" + mood.encode())
    return path


class Collector:
    """A sink that keeps what it is given."""

    def __init__(self):
        self.events = []
        self.emit = self.record = self.events.append


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
