"""The proxy that HTTPS_PROXY and NO_PROXY choose for the API server."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment

_NEVER_PROXIED = "localhost,127.0.0.0/8,::1"


def proxy_for(url: str) -> str | None:
    server, proxies = urlsplit(url), getproxies_environment()
    exceptions = f"{_NEVER_PROXIED},{proxies.get('no', '')}".lower().split(",")
    proxy = proxies.get(server.scheme)
    if not proxy or any(_covers(entry.strip(), server.hostname or "", server.netloc) for entry in exceptions):
        return None
    if proxy.startswith("https://"):  # its certificate would be checked against the cluster's CA
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, host_and_port: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    domain = "." + entry.lstrip("*.")
    return entry == "*" or (domain != "." and any(f".{it}".endswith(domain) for it in (host, host_and_port)))
