"""The questions of the setup screen, as data. Each answer leads to the next step."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from hermes_tui.commands.formatting import abbreviate_home
from hermes_tui.config.load import Config
from hermes_tui.config.logins import Login, read_login
from hermes_tui.core.errors import HermesError
from hermes_tui.core.events import Activity, Progress
from hermes_tui.models import setup
from hermes_tui.models.auth import accounts
from hermes_tui.models.auth.oauth import SignInPrompt
from hermes_tui.models.choose import configured_model
from hermes_tui.models.info import ModelInfo
from hermes_tui.models.local.names import DEFAULT_MODEL
from hermes_tui.models.providers import PROVIDERS, SIGN_INS, Provider
from hermes_tui.models.setup import KeyRefused, ModelChoice
from hermes_tui.runtime.model_check import try_model
from hermes_tui.util.text import format_count, format_size, one_line

NextStep = Callable[[ModelChoice], Awaitable["SetupStep | None"]]


@dataclass(slots=True)
class SetupOption:
    value: str
    label: str
    note: str = ""


@dataclass(slots=True)
class SetupStep:
    title: str
    hint: str
    answer: Callable[[str], Awaitable[SetupStep | None]]  # It returns None once the choice is saved.
    choice: ModelChoice | None = None  # This has been settled so far.
    rows: list[SetupOption] = field(default_factory=list)
    placeholder: str = ""  # A placeholder adds a text field, which also filters the rows.
    text: str = ""
    free: bool = True  # True if text that matches no row is an answer.
    secret: bool = False
    problem: str = ""
    picked: int = 0
    link: str = ""  # The user must open this page.


class SetupFlow:
    """Builds the steps.

    `show` puts one up while an answer is still being worked on, as when a sign-in waits for the browser.
    """

    def __init__(self, config: Config, report: Callable[[Progress], None], show: Callable[[SetupStep], None]) -> None:
        self._config = config
        self._report = report
        self._show = show

    def first(self) -> SetupStep:
        async def answer(way: str) -> SetupStep:
            if way == "custom":
                return self._address(ModelChoice(PROVIDERS["custom"]))
            ways = {"login": self.sign_ins, "hosted": self._providers, "server": self._servers, "local": self._local}
            return ways[way]()

        rows = [
            SetupOption("login", "Sign in", "A ChatGPT plan, OpenRouter, Nous Portal or a coding plan"),
            SetupOption("hosted", "A provider and key", "OpenRouter, Anthropic, OpenAI, Google Gemini and more"),
            SetupOption("custom", "An OpenAI-compatible URL", "A gateway, or a server of your own"),
            SetupOption("server", "A server on this machine", "Ollama, LM Studio, llama.cpp or vLLM, already running"),
            SetupOption("local", "A local model, no account", "Hermes downloads it once and runs it for you, offline"),
        ]
        hint = "Your choice is tried with one short request before it is saved."
        if current := configured_model(self._config):
            hint = f"Now: {current[0].name}/{current[1]}\n{hint}"
        return SetupStep("Where should the model run?", hint, answer, rows=rows)

    def sign_ins(self) -> SetupStep:
        async def answer(name: str) -> SetupStep:
            provider = PROVIDERS[name]
            if not provider.browser_login:
                return self._key(ModelChoice(provider), self._models)
            if login := read_login(self._config.home, name):
                return self._choose_account(provider, login)
            return await self._sign_in(provider)

        rows = [_account_row(account) for account in accounts.all_accounts(self._config)]
        return SetupStep("Sign in to which service?", "", answer, rows=rows)

    def _choose_account(self, provider: Provider, login: Login) -> SetupStep:
        async def answer(how: str) -> SetupStep:
            if how == "keep":
                return await self._signed_in(provider)
            return await self._sign_in(provider, new_account=how == "new")

        rows = [SetupOption("keep", "Stay signed in", one_line(login.email))] if login.access_token else []
        rows.append(SetupOption("again", "Sign in again", one_line(login.email)))
        if provider.name == "chatgpt":
            rows.append(SetupOption("new", "Use another account or workspace"))
        return SetupStep("Which account?", "", answer, ModelChoice(provider), rows)

    async def _sign_in(self, provider: Provider, *, new_account: bool = False) -> SetupStep:
        def show(prompt: SignInPrompt) -> None:
            self._show(_browser_step(provider, prompt))

        self._report(Activity("Starting the sign-in"))
        if await accounts.sign_in(self._config, provider, show, new_account=new_account):
            rows = [SetupOption("yes", "Got it")]
            title = accounts.WELCOME_TITLE
            return SetupStep(title, accounts.WELCOME, lambda _: self._signed_in(provider), ModelChoice(provider), rows)
        return await self._signed_in(provider)

    async def _signed_in(self, provider: Provider) -> SetupStep:
        step = await self._models(ModelChoice(provider))
        step.problem = accounts.account_of(self._config, provider).warning
        return step

    def _providers(self) -> SetupStep:
        async def answer(name: str) -> SetupStep | None:
            choice = ModelChoice(PROVIDERS[name])
            if choice.provider.url_variable and not choice.provider.base_url:
                return self._address(choice)
            return self._key(choice, self._models) if choice.provider.key_variables else await self._models(choice)

        keys = {each: each.key_variable(self._config.env) for each in setup.HOSTED}
        rows = [SetupOption(each.name, each.label, key and f"{key} is set") for each, key in keys.items()]
        rows.sort(key=lambda row: not row.note)
        return SetupStep("Which provider?", "", answer, rows=rows, placeholder="Type to filter", free=False)

    def _servers(self) -> SetupStep:
        async def answer(name: str) -> SetupStep:
            return self._address(ModelChoice(PROVIDERS[name]))

        rows = [SetupOption(each.name, each.label, setup.default_url(self._config, each)) for each in setup.SERVERS]
        return SetupStep("Which server?", "It must be running already.", answer, rows=rows)

    def _address(self, choice: ModelChoice) -> SetupStep:
        async def answer(text: str) -> SetupStep | None:
            placed = replace(choice, url=setup.normalise_url(text, choice.provider))
            if choice.provider in setup.SERVERS:  # These seldom want a key.
                return await self._ask_key_if_refused(placed, self._models)
            return self._key(placed, self._models)

        hint = "The base URL of the API."
        if choice.provider.self_hosted:
            hint += " It usually ends in /v1."
        url = setup.default_url(self._config, choice.provider)
        return SetupStep("What is its address?", hint, answer, choice, placeholder="https://…", text=url)

    def _key(self, choice: ModelChoice, then: NextStep, problem: str = "") -> SetupStep:
        source = setup.existing_key_source(self._config, replace(choice, key=""))
        needed = choice.provider.needs_key and not source

        async def answer(text: str) -> SetupStep | None:
            key = setup.normalise_key(text)
            if needed and not key:
                raise HermesError(f"{choice.provider.label} needs a key. Make one on its website and paste it here.")
            return await then(replace(choice, key=key))

        hint = f"It is saved in {abbreviate_home(self._config.home.env)}, which only you can read."
        if choice.provider.key_page:
            hint = f"Make one at {choice.provider.key_page}\n{hint}"
        without = "if it needs none" if choice.provider.self_hosted else "to use your cloud login"
        empty = "" if needed or problem else f", or leave empty {f'to use {source}' if source else without}"
        placeholder = f"Paste the key{empty}"
        return SetupStep(
            "What is the API key?", hint, answer, choice, placeholder=placeholder, secret=True, problem=problem
        )

    async def _ask_key_if_refused(self, choice: ModelChoice, then: NextStep) -> SetupStep | None:
        try:
            return await then(choice)
        except KeyRefused as refusal:
            return self._key(replace(choice, key=""), then, str(refusal))

    async def _models(self, choice: ModelChoice) -> SetupStep:
        async def answer(name: str) -> SetupStep | None:
            return await self._ask_key_if_refused(replace(choice, model=name), self._try)

        self._report(Activity("Listing the models"))
        rows = [_model_row(info) for info in await setup.list_choices(self._config, choice)]
        hint = "Type to filter, or to name another." if rows else _none_listed(choice.url)
        if any("$" in row.note for row in rows):
            hint += " Prices: per million tokens."
        return SetupStep("Which model?", hint, answer, choice, rows, "Model name")

    def _local(self) -> SetupStep:
        from hermes_tui.models.local.weights import downloaded_models

        default = SetupOption(DEFAULT_MODEL, DEFAULT_MODEL, "recommended, about 3 GB")
        rows = [default, *(SetupOption(name, name, "downloaded") for name in downloaded_models(self._config.home))]
        provider, current = configured_model(self._config) or (None, "")
        if provider is PROVIDERS["local"] and current not in ("", DEFAULT_MODEL):
            rows = [SetupOption(current, current, "in use"), *(row for row in rows if row.value != current)]
        hint = "A Hugging Face name (owner/repo, owner/repo:QUANT or owner/repo/file.gguf), or the path of a GGUF file."
        return SetupStep("Which model?", hint, self._plan, ModelChoice(PROVIDERS["local"]), rows, "Name or path")

    async def _plan(self, name: str) -> SetupStep | None:
        """Show what a local model needs, and ask before anything is installed or downloaded."""
        from hermes_tui.models.local import engine, names, weights

        home = self._config.home
        self._report(Activity("Looking for the model"))
        found = await weights.find_weights(self._config, name)
        choice = ModelChoice(PROVIDERS["local"], model=str(names.parse_name(name)))

        async def answer(_: str) -> SetupStep | None:
            if not engine.engine_command(home):
                self._report(Activity("Installing llama.cpp"))
                await engine.install_engine(home)
            return await self._try(choice)

        needs = [] if engine.engine_command(home) else [f"Install {engine.INSTALL_SUMMARY}"]
        if found.missing:
            needs.append(f"Download {found.path.name} ({format_size(found.bytes_to_fetch)}) from Hugging Face")
        if not needs:
            return await self._try(choice)
        hint = "\n".join([*needs, f"Everything goes into {abbreviate_home(home.path)}."])
        return SetupStep("Get what it needs?", hint, answer, choice, [SetupOption("yes", "Yes, go ahead")])

    async def _try(self, choice: ModelChoice) -> SetupStep | None:
        async def save(_: str) -> None:
            setup.save(self._config.home, choice)

        self._report(Activity("Waiting for the model to answer"))
        if warnings := await try_model(self._config, choice, self._report):
            return SetupStep(
                "It answers, with a warning", "\n".join(warnings), save, choice, [SetupOption("yes", "Use it anyway")]
            )
        await save("")
        return None


def _account_row(account: accounts.Account) -> SetupOption:
    name = account.provider.name
    label = "Continue with ChatGPT" if name == "chatgpt" else account.provider.label
    return SetupOption(name, label, account.summary or SIGN_INS[name])


def _browser_step(provider: Provider, prompt: SignInPrompt) -> SetupStep:
    async def answer(address: str) -> None:
        if prompt.paste:
            prompt.paste(address)

    hint = f"{accounts.PASTE_HELP} below." if prompt.paste else f"Confirm the code {prompt.code} there."
    placeholder = "Waiting for the browser, or for the address" if prompt.paste else ""
    return SetupStep(
        "Sign in on this page", hint, answer, ModelChoice(provider), placeholder=placeholder, link=prompt.url
    )


def _none_listed(url: str) -> str:
    """Return the hint for an empty list of models. A wrong path looks the same as a server that keeps no list."""
    if not (url := url.rstrip("/")):
        return "None is listed, so type its name."
    usual = "" if url.endswith("/v1") else ": it usually ends in /v1"
    return f"{url}/models lists none. The address may be wrong{usual}. Go back with Esc, or else type its name."


def _model_row(info: ModelInfo) -> SetupOption:
    notes = [format_count(info.window)] if info.window else []
    if info.prices:
        notes.append(f"${info.prices.input:.2f} in, ${info.prices.output:.2f} out")
    name = info.spec.partition("/")[2]
    return SetupOption(name, name, " · ".join(notes))
