import socket
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import pytest
from textual.events import Paste
from textual.widgets import Input

from hermes_tui.config.load import load_config
from hermes_tui.models.choose import open_model
from hermes_tui.models.local.engine import engine_folder
from hermes_tui.tui.screens.setup.screen import SetupApp
from tests.support.fake_llama import model_file, offer_package, put_on_path, until
from tests.support.hub_server import REPO, HubServer
from tests.support.model_server import Hold, ModelServer, Reply
from tests.support.ports import refusing_url
from tests.support.sign_in import OpenRouterAuth, approve, chatgpt_plan, query_of

WAYS = ["login", "hosted", "custom", "server", "local"]


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.screen = pilot.app.screen

    @property
    def sees(self):
        """The words on the screen, whatever lines they are wrapped to."""
        return " ".join(" ".join(strip.text for strip in self.screen._compositor.render_strips()).split())

    async def enter(self, text="", wait=True):
        if text:
            self.screen.query_one(Input).post_message(Paste(text))
            await self.pilot.pause()
        await self.pilot.press("enter")
        if wait:
            await until(lambda: not self.screen.busy)
            await self.pilot.pause()

    def saved(self):
        assert self.app.return_value is True
        return open_model(load_config(self.app._home)).endpoint


@asynccontextmanager
async def setting_up(home, way, size=(80, 24)):
    async with SetupApp(home).run_test(size=size) as pilot:
        user = User(pilot)
        await pilot.press(*["down"] * WAYS.index(way))
        await user.enter()
        yield user


def listing(*names, **fields):
    return {"/v1/models": {"data": [{"id": name, **fields} for name in names]}}


async def test_a_provider_with_a_wrong_key_and_then_the_right_one(home, monkeypatch):
    with ModelServer(["OK"], key="sk-or-right", pages=listing("a/one", "b/two")) as server:
        monkeypatch.setenv("OPENROUTER_BASE_URL", server.url)
        async with setting_up(home, "hosted") as user:
            await user.enter("openrouter")
            await user.enter()
            assert "OpenRouter needs a key" in user.sees
            await user.enter("sk-or-wrong")
            await user.enter("two")
            assert "What is the API key?" in user.sees and "answered 401" in user.sees
            await user.enter("sk-or-worse")
            assert "answered 401" in user.sees and "•" * 11 in user.sees and "sk-or" not in user.sees
            assert not home.config.exists() and not home.env.exists()
            await user.enter(" sk-or-right ")
    assert (user.saved().spec, user.saved().api_key) == ("openrouter/b/two", "sk-or-right")
    assert "sk-or" not in home.config.read_text()


async def test_a_key_from_the_environment_is_offered_and_not_copied(home, monkeypatch):
    with ModelServer(["OK"], key="gsk-fake") as server:
        monkeypatch.setenv("GROQ_BASE_URL", server.url)
        monkeypatch.setenv("GROQ_API_KEY", "gsk-fake")
        async with setting_up(home, "hosted") as user:
            await user.enter()
            assert "leave empty to use GROQ_API_KEY" in user.sees
            await user.enter()
            await user.enter()
    assert user.saved().name == user.saved().provider.default_model and not home.env.exists()


async def test_a_url_whose_server_lists_no_models(home):
    with ModelServer(["OK"], pages={}) as server:
        async with setting_up(home, "custom", (120, 40)) as user:
            await user.enter(server.root.removeprefix("http://"))
            await user.enter()
            assert "type its name" in user.sees
            await user.enter("mine")
    assert (user.saved().spec, user.saved().base_url) == ("custom/mine", server.url)


async def test_a_wrong_path_is_named_before_a_model_is_asked_for(home):
    with ModelServer() as server:
        async with setting_up(home, "custom") as user:
            await user.enter(f"{server.root}/api")
            await user.enter()
            assert f"{server.root}/api/models lists none. The address may be wrong: it usually ends in /v1" in user.sees


async def test_a_local_server_lists_its_models_as_plain_text_and_a_small_window_is_a_warning(home):
    with ModelServer(["OK"], pages=listing("[b]one\x1b[2J", "two", context_length=4096)) as server:
        async with setting_up(home, "server") as user:
            await user.enter()
            await user.enter(server.root)
            assert "[b]one␛[2J" in user.sees
            await user.pilot.press("down")
            await user.enter()
            assert "too small for tools" in user.sees and not home.config.exists()
            await user.enter()
    assert (user.saved().spec, user.saved().base_url) == ("ollama/two", server.url)


async def test_a_server_that_is_down_is_reported_in_place_and_escape_leads_out(home):
    with refusing_url() as down:
        async with setting_up(home, "server") as user:
            await user.enter()
            await user.enter(down)
            assert "What is its address?" in user.sees and "connection refused" in user.sees
            await user.pilot.press("escape")
            await until(lambda: "Which server?" in user.sees and "refused" not in user.sees)
            await user.pilot.press("escape", "escape")
    assert user.app.return_value is False and not home.config.exists()


@pytest.mark.parametrize(("key", "result"), [("escape", None), ("ctrl+c", False)])
async def test_a_trial_can_be_stopped(home, key, result):
    with ModelServer([Reply("OK", hold=(hold := Hold()))]) as server:
        async with setting_up(home, "custom") as user:
            await user.enter(server.url)
            await user.enter()
            await user.enter(wait=False)
            await until(hold.reached.is_set)
            await user.pilot.press(key)
            assert not user.screen.busy
    assert user.app.return_value is result and not home.config.exists()


async def test_a_local_model_asks_installs_downloads_and_resumes(home, tmp_path, monkeypatch):
    offer_package(tmp_path, monkeypatch)
    with HubServer({"t-Q4_K_M.gguf": b"GGUF" * 500_000}) as hub:
        hub.stall = 500_000
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        async with setting_up(home, "local") as user:
            await user.enter(REPO)
            assert "Install llama.cpp" in user.sees and "t-Q4_K_M.gguf (2.0 MB)" in user.sees
            assert not hub.downloads and not engine_folder(home).exists()
            await user.enter(wait=False)
            await until(lambda: "500.0 KB of 2.0 MB" in user.sees and "25%" in user.sees)
            await user.pilot.press("escape")
            await until(lambda: not user.screen.busy and "Downloading" not in user.sees)
            assert not home.config.exists()
            hub.stall = None
            await user.enter()
    assert user.saved().spec == f"local/{REPO}" and hub.downloads[1]["Range"] == "bytes=500000-"


async def test_a_local_file_is_saved_by_its_full_path_once_it_loads(home, tmp_path, monkeypatch):
    put_on_path(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)
    async with setting_up(home, "local") as user:
        await user.enter(model_file(tmp_path, "broken").name)
        assert "unknown model architecture" in user.sees and not home.config.exists()
        path = model_file(tmp_path)
        await user.enter()
    assert user.saved().name == str(path)


async def test_a_chatgpt_plan_over_ssh_with_a_wrong_paste_first(home):
    with chatgpt_plan(home, ["OK"]):
        async with setting_up(home, "login") as user:
            assert "Continue with ChatGPT" in user.sees
            await user.enter(wait=False)
            await until(lambda: user.screen.step.link)
            link = user.screen.step.link
            await user.enter(link, wait=False)
            await until(lambda: "That is the address to open" in user.sees)
            assert link in user.sees.replace(" ", "")
            await user.enter(approve(link))
            assert "You're using your ChatGPT plan" in user.sees
            await user.enter()
            assert "gpt-6-luna" in user.sees and "$" not in user.sees
            await user.enter()
        assert user.saved().spec == "chatgpt/gpt-6.2-sol" and not home.env.exists()


async def test_escape_cancels_a_sign_in_and_closes_its_port(home):
    with OpenRouterAuth(home):
        async with setting_up(home, "login") as user:
            await user.pilot.press("down")
            await user.enter(wait=False)
            await until(lambda: user.screen.step.link)
            port = urlsplit(query_of(user.screen.step.link)["callback_url"]).port
            await user.pilot.press("escape")
            await until(lambda: "Sign in to which service?" in user.sees)
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", port))
    assert not (home.path / "auth.json").exists()
