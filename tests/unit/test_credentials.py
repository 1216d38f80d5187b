"""What the environment may add to a kubeconfig."""

import json

import pytest
from aiohttp import web

from webhook.kube.client import connect
from webhook.kube.credentials import log_in


@pytest.fixture
def kubeconfig(tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)

    def write(**cluster):
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": "secret"}}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


@pytest.mark.parametrize(
    ("environment", "cluster", "proxy"),
    [
        ({}, {}, None),
        ({"HTTP_PROXY": "http://plain.test"}, {}, None),
        ({"HTTPS_PROXY": "http://office.test:3128"}, {}, "http://office.test:3128"),
        ({"HTTPS_PROXY": "office.test:3128"}, {}, "http://office.test:3128"),
        ({"HTTPS_PROXY": "http://office.test", "NO_PROXY": ".cluster.test"}, {}, None),
        ({"HTTPS_PROXY": "http://office.test"}, {"proxy-url": "http://own.test"}, "http://own.test"),
    ],
)
async def test_the_proxy_is_chosen_as_kubectl_would(kubeconfig, monkeypatch, environment, cluster, proxy):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    login = await log_in(kubeconfig(server="https://api.cluster.test:6443", **cluster), None)

    assert login.proxy == proxy


async def test_a_netrc_does_not_replace_the_token(kubeconfig, monkeypatch, tmp_path, aiohttp_raw_server):
    async def echo(request):
        return web.json_response(dict(request.headers))

    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = await aiohttp_raw_server(echo)

    async with connect(kubeconfig(server=f"http://127.0.0.1:{server.port}"), user_agent="test") as kube:
        assert (await kube.get("/"))["Authorization"] == "Bearer secret"
