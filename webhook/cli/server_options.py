"""The options of the commands that serve."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import typer

from webhook.runtime.logs import LogFormat, LogLevel

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORTEST, _LONGEST = timedelta(seconds=5), timedelta(days=36500)  # X.509 counts in whole seconds


def lifetime(text: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,9})([smhd])", text)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a duration such as 90s, 15m, 24h or 365d")
    duration = timedelta(seconds=int(match[1]) * _SECONDS[match[2]])
    if not _SHORTEST <= duration <= _LONGEST:
        raise typer.BadParameter(f"{text} is not between 5s and 36500d")
    return duration


def _checked_lifetime(text: str) -> str:
    lifetime(text)
    return text


def _http_url(url: str | None) -> str | None:
    try:
        if url is None or ((parts := urlsplit(url)).scheme == "http" and parts.hostname and parts.port != 0):
            return url
    except ValueError as error:
        raise typer.BadParameter(f"{url!r}: {error}") from None
    raise typer.BadParameter(f"{url!r} is not a URL such as http://127.0.0.1:9091")


Host = Annotated[
    str | None, typer.Option("--host", metavar="ADDRESS", help="The address to listen on, if not all.")
]
LocalHost = Annotated[
    str,
    typer.Option(
        "--host",
        metavar="ADDRESS",
        help="The address to listen on. Pass 0.0.0.0 if the API server is in a container or elsewhere.",
    ),
]
Port = Annotated[
    int, typer.Option("--port", min=1, max=65535, metavar="PORT", help="For POST /mutate (TLS).")
]
MetricsPort = Annotated[
    int,
    typer.Option(
        "--metrics-port", min=1, max=65535, metavar="PORT", help="For /healthz, /readyz and /metrics (HTTP)."
    ),
]
ShutdownDelay = Annotated[
    float,
    typer.Option(
        "--shutdown-delay", min=0, max=3600, metavar="SECONDS", help="How long to keep serving after SIGTERM."
    ),
]
Format = Annotated[LogFormat, typer.Option("--log-format", help="auto is text on a terminal, else JSON.")]
Level = Annotated[LogLevel, typer.Option("--log-level", help="The least that is logged.")]
SidecarUrl = Annotated[
    str | None,
    typer.Option(
        "--sidecar-url",
        metavar="URL",
        callback=_http_url,
        help="Add gates only while /readyz here answers 200. Without it, always.",
    ),
]
CaLifetime = Annotated[
    str,
    typer.Option(
        "--ca-lifetime", metavar="DURATION", callback=_checked_lifetime, help="How long podgate's CA lasts."
    ),
]
LeafLifetime = Annotated[
    str,
    typer.Option(
        "--leaf-lifetime",
        metavar="DURATION",
        callback=_checked_lifetime,
        help="How long a serving certificate lasts.",
    ),
]
TlsDirectory = Annotated[
    Path | None,
    typer.Option(
        "--tls-dir",
        exists=True,
        file_okay=False,
        help="Serve tls.crt and tls.key from here, and publish ca.crt, in place of podgate's own CA.",
    ),
]
PublishCa = Annotated[
    bool,
    typer.Option("--publish-ca/--no-publish-ca", help="Write the caBundle. Turn off if a CA injector does."),
]
Identity = Annotated[
    str | None,
    typer.Option(
        "--identity",
        metavar="NAME",
        help="This replica's name in the Lease. By default the host's, with a random ending.",
    ),
]
LeaseSeconds = Annotated[
    int,
    typer.Option(
        "--lease-seconds",
        min=1,
        max=3600,
        metavar="SECONDS",
        help="How long a leader may be silent before another takes over.",
    ),
]
ConcurrentFlips = Annotated[
    int,
    typer.Option(
        "--concurrent-flips",
        min=1,
        max=256,
        metavar="PODS",
        help="How many of one profile's pods are patched at a time.",
    ),
]
DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Log what would be done to profiles' pods, and do none of it. New pods still open."
    ),
]
