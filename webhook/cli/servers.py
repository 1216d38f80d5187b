"""The commands that serve: `webhook`, `sidecar` and `run`."""

import asyncio
import logging
import secrets
import socket
from collections.abc import Awaitable, Callable

from webhook.cli import server_options as flag
from webhook.cli.errors import CommandFailed
from webhook.cli.options import DEFAULT_RELEASE_NAMESPACE, Context, Kubeconfig, ReleaseNamespace
from webhook.kube.errors import KubeError
from webhook.runtime.logs import LogFormat, LogLevel, set_up_logging
from webhook.runtime.shutdown import stop_signal

log = logging.getLogger(__name__)

_CA_LIFETIME = "365d"
_LEAF_LIFETIME = "7d"
_LEASE_SECONDS = 15
_CONCURRENT_FLIPS = 64


def webhook(
    namespace: ReleaseNamespace = DEFAULT_RELEASE_NAMESPACE,
    host: flag.Host = None,
    port: flag.Port = 10250,
    metrics_port: flag.MetricsPort = 9090,
    sidecar_url: flag.SidecarUrl = None,
    shutdown_delay: flag.ShutdownDelay = 5,
    ca_lifetime: flag.CaLifetime = _CA_LIFETIME,
    leaf_lifetime: flag.LeafLifetime = _LEAF_LIFETIME,
    tls_dir: flag.TlsDirectory = None,
    publish_ca: flag.PublishCa = True,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_format: flag.Format = LogFormat.AUTO,
    log_level: flag.Level = LogLevel.INFO,
) -> None:
    """Serve the admission webhook, which adds the readiness gate to new pods."""

    async def serve(stop: asyncio.Event) -> None:
        from webhook.admission.service import WebhookSettings
        from webhook.cli.processes import Process, serve_webhook

        lifetimes = flag.lifetime(ca_lifetime), flag.lifetime(leaf_lifetime)
        settings = WebhookSettings(namespace, host, port, shutdown_delay, *lifetimes, tls_dir, publish_ca)
        await serve_webhook(Process(kubeconfig, context, host, metrics_port, stop), settings, sidecar_url)

    _until_stopped(serve, log_format, log_level)


def sidecar(
    namespace: ReleaseNamespace = DEFAULT_RELEASE_NAMESPACE,
    host: flag.Host = None,
    metrics_port: flag.MetricsPort = 9091,
    identity: flag.Identity = None,
    lease_seconds: flag.LeaseSeconds = _LEASE_SECONDS,
    concurrent_flips: flag.ConcurrentFlips = _CONCURRENT_FLIPS,
    dry_run: flag.DryRun = False,
    shutdown_delay: flag.ShutdownDelay = 0,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_format: flag.Format = LogFormat.AUTO,
    log_level: flag.Level = LogLevel.INFO,
) -> None:
    """Run the sidecar, which opens and closes gates to match each ReplicaProfile."""

    async def serve(stop: asyncio.Event) -> None:
        from webhook.cli.processes import Process, serve_sidecar
        from webhook.sidecar.service import SidecarSettings

        name = identity or _new_identity()
        settings = SidecarSettings(namespace, name, lease_seconds, concurrent_flips, dry_run, shutdown_delay)
        await serve_sidecar(Process(kubeconfig, context, host, metrics_port, stop), settings)

    _until_stopped(serve, log_format, log_level)


def run(
    namespace: ReleaseNamespace = DEFAULT_RELEASE_NAMESPACE,
    host: flag.LocalHost = "127.0.0.1",
    port: flag.Port = 9443,
    metrics_port: flag.MetricsPort = 9090,
    identity: flag.Identity = None,
    lease_seconds: flag.LeaseSeconds = _LEASE_SECONDS,
    concurrent_flips: flag.ConcurrentFlips = _CONCURRENT_FLIPS,
    dry_run: flag.DryRun = False,
    shutdown_delay: flag.ShutdownDelay = 0,
    ca_lifetime: flag.CaLifetime = _CA_LIFETIME,
    leaf_lifetime: flag.LeafLifetime = _LEAF_LIFETIME,
    tls_dir: flag.TlsDirectory = None,
    publish_ca: flag.PublishCa = True,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_format: flag.Format = LogFormat.AUTO,
    log_level: flag.Level = LogLevel.INFO,
) -> None:
    """Run the webhook and the sidecar in one process, outside the cluster."""

    async def serve(stop: asyncio.Event) -> None:
        from webhook.admission.service import WebhookSettings
        from webhook.cli.processes import Process, serve_both
        from webhook.sidecar.service import SidecarSettings

        lifetimes = flag.lifetime(ca_lifetime), flag.lifetime(leaf_lifetime)
        await serve_both(
            Process(kubeconfig, context, host, metrics_port, stop),
            WebhookSettings(namespace, host, port, shutdown_delay, *lifetimes, tls_dir, publish_ca),
            SidecarSettings(namespace, identity or _new_identity(), lease_seconds, concurrent_flips, dry_run),
        )

    _until_stopped(serve, log_format, log_level)


def _new_identity() -> str:
    return f"{socket.gethostname()}-{secrets.token_hex(3)}"


def _until_stopped(
    serve: Callable[[asyncio.Event], Awaitable[None]], log_format: LogFormat, log_level: LogLevel
) -> None:
    async def main() -> None:
        # Before the slow imports: a container's first process never sees a signal that has no handler.
        await serve(stop_signal())

    set_up_logging(log_format, log_level)
    try:
        asyncio.run(main())
    except (CommandFailed, KubeError):
        raise
    except Exception:
        log.exception("stopping after an unexpected failure")
        raise
    log.info("stopped")
