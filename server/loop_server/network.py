"""The one way to make an HTTP client, so that proxies and certificates work alike for every request."""

from __future__ import annotations

import ipaddress
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from loop_server import __version__
from loop_server.errors import UsageError

if TYPE_CHECKING:
    import ssl

    import httpx

CONNECT_SECONDS = 15


def http_client(url: str, *, read_seconds: float = 30) -> httpx.AsyncClient:
    """A client for that URL's server. It follows no redirect, and reaches this machine without a proxy."""
    import httpx

    options = client_options(url)
    try:
        return httpx.AsyncClient(timeout=httpx.Timeout(read_seconds, connect=CONNECT_SECONDS), **options)
    except ImportError:
        raise UsageError("A SOCKS proxy needs the `socksio` package in loop's environment. Install it.") from None
    except (ValueError, httpx.InvalidURL):
        variables = f"{urlsplit(url).scheme.upper()}_PROXY or ALL_PROXY"
        raise UsageError(f"{variables} must be an http://, https:// or socks5:// URL.") from None


def client_options(url: str) -> dict[str, Any]:
    """For httpx, and for the httpx2 that the MCP SDK needs."""
    return {
        "verify": _system_trust() if url.lower().startswith("https") or not is_loopback(url) else _no_trust(),
        "proxy": None if is_loopback(url) else proxy_for(url),
        "trust_env": False,
        "headers": {"user-agent": f"loop/{__version__}"},
    }


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_of(url: str) -> str:
    """The part of a URL that is safe to show: a password or a token may be anywhere else in it."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def proxy_for(url: str) -> str | None:
    """httpx reads every proxy variable, and fails on a wrong one that this URL would never use."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache
def _system_trust() -> ssl.SSLContext:
    """The operating system's certificates, where a company's own are installed. On Linux, SSL_CERT_FILE applies."""
    import ssl

    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@cache
def _no_trust() -> ssl.SSLContext:
    """Accepts no certificate, and so costs nothing to load. For plain HTTP."""
    import ssl

    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
