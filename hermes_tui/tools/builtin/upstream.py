"""Connects to a host for the sandbox or the browser, directly or through the user's own proxy."""

from __future__ import annotations

import asyncio
import errno
import os
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from hermes_tui.backends.sandbox.network.connection import BUFFER_BYTES, Destination, NotAllowed, Stream
from hermes_tui.config.schema.tools import SecuritySettings
from hermes_tui.safety.hosts import may_reach, resolve_host

CONNECT_TIMEOUT_S = 8.0
PRIVATE = "it is on this machine or a private network, which the user can allow in security.private_hosts"
_PROXY_KINDS = {"http": "http", "socks5": "socks5", "socks5h": "socks5", "socks4": "socks4", "socks4a": "socks4"}
_DEFAULT_PORTS = {"http": 80, "socks5": 1080, "socks4": 1080}


async def connect(target: Destination, security: SecuritySettings) -> Stream:
    """Open a connection. Without a proxy it goes to an address that was checked, and a proxy is given the name."""
    if own := target.loopback_addresses:
        return await _connect_first([str(address) for address in own], target.port)
    try:
        addresses = await resolve_host(target.host)
    except (OSError, UnicodeError):
        addresses = []  # Behind a proxy, names often resolve only there.
    if not may_reach(security, target.host, addresses):
        raise NotAllowed(PRIVATE)
    if proxy := _find_proxy(target):
        return await _connect_through(proxy, target)
    return await _connect_first(addresses, target.port)


async def connect_to_checked(target: Destination, addresses: Sequence[str]) -> Stream:
    """Open a connection to a target whose addresses the caller has checked. A proxy is given the first of them."""
    if not target.loopback_addresses and (proxy := _find_proxy(target)):
        return await _connect_through(proxy, target._replace(host=addresses[0]))
    return await _connect_first(addresses, target.port)


async def _connect_first(addresses: Sequence[str], port: int) -> Stream:
    failure = OSError(errno.EHOSTUNREACH, "its name was not found")
    for address in addresses:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT_S):
                return Stream(*await asyncio.open_connection(address, port, limit=BUFFER_BYTES))
        except OSError as error:
            code = error.errno if error.errno and error.errno > 0 else errno.EHOSTUNREACH
            code = errno.ETIMEDOUT if isinstance(error, TimeoutError) else code
            failure = OSError(code, os.strerror(code).lower())
    raise failure


def _find_proxy(target: Destination) -> SplitResult | None:
    proxies = getproxies()
    if not (url := target.scheme and (proxies.get(target.scheme) or proxies.get("all"))):
        return None
    return None if proxy_bypass(f"{target.host}:{target.port}") else urlsplit(url if "://" in url else f"http://{url}")


async def _connect_through(proxy: SplitResult, target: Destination) -> Stream:
    from python_socks import ProxyError
    from python_socks.async_.asyncio import Proxy

    try:
        if not (kind := _PROXY_KINDS.get(proxy.scheme)):
            raise ValueError(f"it is {proxy.scheme}://, and only HTTP and SOCKS proxies can be used")
        port = proxy.port or _DEFAULT_PORTS[kind]
        if kind == target.scheme == "http":  # Most proxies refuse a tunnel to port 80.
            stream = await _connect_first([proxy.hostname or ""], port)
            return stream._replace(proxy_headers=_build_login_headers(proxy))
        url = f"{kind}://{proxy.netloc}{'' if proxy.port else f':{port}'}"
        tunnel = await Proxy.from_url(url, rdns=True).connect(target.host, target.port, CONNECT_TIMEOUT_S)
    except (OSError, ValueError, ProxyError) as error:
        reason = getattr(error, "strerror", "") or str(error)
        raise OSError(errno.EHOSTUNREACH, f"the user's proxy failed: {reason}") from None
    return Stream(*await asyncio.open_connection(sock=tunnel, limit=BUFFER_BYTES))


def _build_login_headers(proxy: SplitResult) -> list[tuple[str, str]]:
    login = f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}"
    return [("Proxy-Authorization", f"Basic {b64encode(login.encode()).decode()}")] if proxy.username else []
