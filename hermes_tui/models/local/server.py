"""Runs llama.cpp's server for one model, on loopback, for as long as the app runs."""

from __future__ import annotations

import asyncio
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2

from hermes_tui.config.load import Config
from hermes_tui.core.errors import HermesError, ModelError
from hermes_tui.core.events import Activity, Question
from hermes_tui.core.items import Json, Notice
from hermes_tui.core.protocols import Sink
from hermes_tui.core.secret_names import is_secret_name
from hermes_tui.models.local.child import ChildProcess
from hermes_tui.models.local.engine import INSTALL_SUMMARY, engine_command, engine_folder, install_engine
from hermes_tui.models.local.names import DEFAULT_MODEL
from hermes_tui.models.local.weights import fetch_weights, find_weights

DEFAULT_WINDOW = 32_768  # A model's own maximum often takes more memory than a laptop has.
LOAD_TIMEOUT = 600


@dataclass(frozen=True, slots=True)
class RunningServer:
    base_url: str
    api_key: str = field(repr=False)
    window: int


class LocalServer:
    def __init__(self, config: Config, name: str) -> None:
        self.name = name or DEFAULT_MODEL
        self.child: ChildProcess | None = None
        self._config = config
        self._served: RunningServer | None = None
        self._starting = asyncio.Lock()

    async def start(self, sink: Sink) -> RunningServer:
        """Return the running server. Otherwise install, download and load as needed; the address is then new."""
        async with self._starting:
            if self._served and self.child and self.child.running:
                return self._served
            await self.close()
            try:
                self._served = await self._launch(sink)
            except BaseException:
                await self.close()
                raise
            return self._served

    async def close(self) -> None:
        child = self.child
        self.child = None
        self._served = None
        if child:
            await child.stop()

    async def _launch(self, sink: Sink) -> RunningServer:
        weights = await find_weights(self._config, self.name)
        engine = await self._engine(sink)
        await fetch_weights(self._config, weights, sink.emit)
        sink.emit(Activity(f"Loading {weights.path.name}"))
        try:
            return await self._load(engine, weights.path, weights.projector, sink)
        except ModelError:
            if not (weights.projector and self.child) or self.child.running:
                raise
            problem = f"llama.cpp could not load {weights.projector.name}: {self.child.cause()}."
        await self.close()
        served = await self._load(engine, weights.path, None, sink)
        sink.record(Notice(f"{problem} The model takes text only.", "warning"))
        return served

    async def _load(self, engine: list[str], model: Path, projector: Path | None, sink: Sink) -> RunningServer:
        port = _free_port()
        key = secrets.token_hex(24)
        settings = self._config.settings.model
        window = (settings.context_length if settings.provider.lower() == "local" else None) or DEFAULT_WINDOW
        command = [*engine, "--model", str(model), "--host", "127.0.0.1", "--port", str(port)]
        command += ["--ctx-size", str(window), "--parallel", "1", "--jinja"]
        env = self._environment(key) | ({"LLAMA_ARG_MMPROJ": str(projector)} if projector else {})
        self.child = ChildProcess(command, env, self._config.home.folder("logs") / "llama-server.log")
        props = await _wait_until_loaded(self.child, port, key, model)
        if props.get("chat_template_caps", {}).get("supports_tools") is False:
            text = f"{model.name} has no tool support in its chat template, so it can talk but not act."
            sink.record(Notice(f"{text} Choose another model to use tools.", "warning"))
        # The server lowers the window to the one that the model was trained for.
        window = props.get("default_generation_settings", {}).get("n_ctx") or window
        return RunningServer(f"http://127.0.0.1:{port}/v1", key, window)

    async def _engine(self, sink: Sink) -> list[str]:
        home = self._config.home
        while not (command := engine_command(home)):
            reason = f"A local model needs {INSTALL_SUMMARY}. It goes into {engine_folder(home)}."
            ask = getattr(sink, "ask", None)  # A session can ask the user, and other sinks cannot.
            answer = await ask(Question("approval", "Install llama.cpp?", reason)) if ask else None
            if answer is None or answer.decision == "deny":
                raise HermesError("A local model needs llama.cpp. Run `hermes setup`, or put llama-server on PATH.")
            sink.emit(Activity("Installing llama.cpp"))
            await install_engine(home)
        return command

    def _environment(self, key: str) -> dict[str, str]:
        """Return the server's environment, without the app's keys.

        The server's own key goes here, because anyone can read a command line.
        """
        env = {n: v for n, v in os.environ.items() if n not in self._config.private and not is_secret_name(n)}
        env["LLAMA_ARG_CACHE_RAM"] = "1024"  # This many MiB hold idle prompts. The default is 8 GiB.
        env |= {name: value for name, value in self._config.env.items() if name.startswith("LLAMA_ARG_")}
        env.pop("LLAMA_ARG_HOST", None)
        return env | {"LLAMA_API_KEY": key}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


async def _wait_until_loaded(child: ChildProcess, port: int, key: str, model: Path) -> Json:
    """Return the server's properties once it has loaded the model. It answers 503 until then."""
    headers = {"Authorization": f"Bearer {key}"}
    with suppress(TimeoutError):
        async with asyncio.timeout(LOAD_TIMEOUT), httpx2.AsyncClient(headers=headers, trust_env=False) as client:
            while child.running:
                with suppress(httpx2.HTTPError, ValueError):
                    return dict((await client.get(f"http://127.0.0.1:{port}/props")).raise_for_status().json())
                await asyncio.sleep(0.05)
    cause = f"it was not ready after {LOAD_TIMEOUT // 60} minutes" if child.running else child.cause()
    raise ModelError(
        f"llama.cpp could not load {model.name}: {cause}. Its log is {child.log}. Try a smaller model or "
        "model.context_length, or a newer llama.cpp."
    )
