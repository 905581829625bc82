"""Names of the chats that a message can go to."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from hermes_tui.config.plugins import entry_points
from hermes_tui.core.errors import HermesError

if TYPE_CHECKING:
    from hermes_tui.config.load import Config


class Target(NamedTuple):
    platform: str
    chat: str

    def __str__(self) -> str:
        return f"{self.platform}:{self.chat}"


def home_variable(platform: str) -> str:
    return "EMAIL_HOME_ADDRESS" if platform == "email" else f"{platform.upper()}_HOME_CHANNEL"


def home_chats(config: Config) -> list[Target]:
    """Return each platform's home chat. The first is the default one."""
    chats = [Target(name, config.env.get(home_variable(name), "").strip()) for name in entry_points("channels")]
    return sorted((each for each in chats if each.chat), key=lambda each: each.platform != config.settings.gateway.home)


def resolve(config: Config, names: str = "home") -> list[Target]:
    """Parse a comma-separated list of `home`, `all` (every home chat), PLATFORM (its home chat) and PLATFORM:CHAT."""
    found = [target for name in names.split(",") if name.strip() for target in _resolve_name(config, name.strip())]
    return list(dict.fromkeys(found)) or _resolve_name(config, "home")


def _resolve_name(config: Config, name: str) -> list[Target]:
    platform, _, chat = (part.strip() for part in name.partition(":"))
    platform = platform.lower()
    known = entry_points("channels")
    if name.lower() in ("home", "all"):
        if not (found := home_chats(config)):
            raise HermesError("There is no home chat. Run `hermes setup gateway PLATFORM`, or /sethome in a chat.")
        return found[:1] if platform == "home" else found
    if platform not in known:
        raise HermesError(f"{name!r} names no chat. Give home, all, PLATFORM or PLATFORM:CHAT with {', '.join(known)}.")
    if not (chat := chat or config.env.get(home_variable(platform), "").strip()):
        raise HermesError(f"{platform} has no home chat. Set {home_variable(platform)}, or give {platform}:CHAT.")
    return [Target(platform, chat)]
