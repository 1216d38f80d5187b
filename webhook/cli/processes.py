"""What every serving process does first: parse its flags, handle signals, and connect."""

import asyncio
import inspect
import logging
from asyncio.sslproto import SSLProtocol
from collections.abc import Awaitable, Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

from webhook.cli.server_options import ProcessOptions
from webhook.kube.errors import KubeError
from webhook.operations.errors import CommandFailed
from webhook.runtime.logs import set_up_logging
from webhook.runtime.shutdown import stop_signal

log = logging.getLogger(__name__)

Serve = Callable[..., Awaitable[None]]

# asyncio gives each TLS connection a buffer of 256 KiB, and a large change opens hundreds of connections.
_TLS_BUFFER = 64 << 10


def server_command(**defaults: object) -> Callable[[Serve], Callable[..., None]]:
    """Make a command from a coroutine whose parameters are a stop event, a client and then options.

    Typer has no groups of options, so a parameter that is a dataclass is shown to it as one flag per field.
    """

    def decorate(serve: Serve) -> Callable[..., None]:
        _stop, _kube, *parameters = inspect.signature(serve).parameters.values()
        types = {each.name: each.annotation for each in parameters}
        groups: dict[str, Any] = {name: kind for name, kind in types.items() if is_dataclass(kind)}
        flags = [flag for group in groups.values() for flag in inspect.signature(group).parameters.values()]
        flags += [each for each in parameters if each.name not in groups]

        @wraps(serve, assigned=("__name__", "__doc__"))
        def command(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
            asyncio.run(_run(serve, **values))

        flags = [flag.replace(default=defaults.get(flag.name, flag.default)) for flag in flags]
        command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        command.__annotations__ = {flag.name: flag.annotation for flag in flags}
        return command

    return decorate


async def _run(serve: Serve, process: ProcessOptions, **options: object) -> None:
    set_up_logging(process.log_format, process.log_level)
    # The handlers come before the slow imports, because PID 1 never sees a signal that has no handler.
    stop = stop_signal()
    SSLProtocol.max_size = _TLS_BUFFER
    from importlib.metadata import version

    from webhook.kube.client import connect
    from webhook.runtime.health import CannotListen

    release = version("podgate")
    try:
        async with connect(process.kubeconfig, process.context, user_agent=f"podgate/{release}") as kube:
            log.info("starting", extra={"version": release, "server": kube.server})
            await serve(stop, kube, process, **options)
    except CannotListen as error:
        raise CommandFailed(str(error)) from error
    except KubeError:
        raise
    except Exception:
        log.exception("stopping after an unexpected failure")
        raise
    log.info("stopped")
