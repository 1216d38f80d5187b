"""Finding the cluster and the credentials for it, as kubectl does."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import load_incluster_config, load_kube_config

from webhook.kube.errors import BadConfiguration
from webhook.kube.proxies import proxy_for

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True, slots=True)
class Login:
    configuration: Configuration
    namespace: str  # the context's, or the pod's own
    kubeconfig: str | None = None  # None inside a pod
    context: str | None = None

    @property
    def authorization(self) -> str | None:
        token = self.configuration.api_key.get("BearerToken")
        return token.strip() if token else None

    @property
    def proxy(self) -> str | None:
        """The kubeconfig's `proxy-url`, or else the one that HTTPS_PROXY and NO_PROXY choose."""
        return self.configuration.proxy or proxy_for(str(self.configuration.host))

    async def renewed(self) -> "Login":
        """Read the token again. The context stays, even if the kubeconfig's current one has changed."""
        fresh = await (_from_file(self.kubeconfig, self.context) if self.kubeconfig else _from_pod())
        if fresh.configuration.host != self.configuration.host:
            return self  # another server's token must not be sent to this one
        return replace(self, configuration=fresh.configuration)


async def log_in(kubeconfig: str | None, context: str | None) -> Login:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
        return await _from_file(paths, context)
    if not kubeconfig and not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return await _from_pod()
    raise BadConfiguration(f"no kubeconfig at {paths}: pass --kubeconfig or set KUBECONFIG")


async def _from_file(paths: str, context: str | None) -> Login:
    configuration = Configuration()
    try:
        loader = await load_kube_config(paths, context, configuration, persist_config=False)
    except Exception as error:  # the loader lets YAML, plugin and lookup errors through as they are
        raise BadConfiguration(_explain(paths, context, error)) from error
    current = loader.current_context or {}
    return Login(configuration, current["context"].get("namespace") or "default", paths, current["name"])


async def _from_pod() -> Login:
    configuration = Configuration()
    try:
        load_incluster_config(configuration, try_refresh_token=False)
        return Login(configuration, _POD_NAMESPACE.read_text().strip())
    except Exception as error:
        raise BadConfiguration(f"cannot use the pod's ServiceAccount: {error}") from error


def _explain(paths: str, context: str | None, error: Exception) -> str:
    # Only the first line: a YAML error goes on to quote the file, which may hold a key.
    cause = str(error).partition("\n")[0] or type(error).__name__
    if context and "contexts" in cause:
        return f'context "{context}" is not in {paths}: see `kubectl config get-contexts`'
    return f"cannot use the kubeconfig {paths}: {cause}"
