"""What the environment may add to a kubeconfig."""

import json
import traceback

import pytest
from aiohttp import web

from webhook.kube.client import connect
from webhook.kube.credentials import log_in
from webhook.kube.errors import Unreachable
from webhook.kube.proxies import proxy_for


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
        ({"HTTPS_PROXY": "https://office.test"}, {}, None),
        ({"HTTPS_PROXY": "http://office.test"}, {"proxy-url": "http://own.test"}, "http://own.test"),
    ],
)
async def test_the_kubeconfigs_proxy_comes_first(kubeconfig, monkeypatch, environment, cluster, proxy):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    login = await log_in(kubeconfig(server="https://api.cluster.test:6443", **cluster), None)

    assert login.proxy == proxy


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        *(("api.x.test", entry, True) for entry in ("*", "x.test", ".x.test", "*.x.test", "API.x.test:6443")),
        *(("api.x.test", entry, False) for entry in ("", "i.x.test", "api.x.test:443", "10.0.0.0/8")),
        ("10.96.0.1", "x.test, 10.96.0.0/12", True),
        ("10.0.0.1", "10.96.0.0/12", False),
        ("127.0.0.1", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_takes_names_ports_and_networks(kubeconfig, monkeypatch, host, no_proxy, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://office.test")
    monkeypatch.setenv("NO_PROXY", no_proxy)

    assert (proxy_for(f"https://{host}:6443") is None) is direct


async def test_a_proxys_password_is_in_no_error(kubeconfig, aiohttp_raw_server):
    async def refuse(request):
        return web.Response(status=502)

    port = (await aiohttp_raw_server(refuse)).port
    cluster = {"server": f"https://127.0.0.1:{port}", "proxy-url": f"http://me:hunter2@127.0.0.1:{port}"}

    async with connect(kubeconfig(**cluster), user_agent="test") as kube:
        with pytest.raises(Unreachable, match="502") as raised:
            await kube.send("GET", "/")

    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


async def test_a_netrc_does_not_replace_the_token(kubeconfig, monkeypatch, tmp_path, aiohttp_raw_server):
    async def echo(request):
        return web.json_response(dict(request.headers))

    (tmp_path / "netrc").write_text("default login someone password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = await aiohttp_raw_server(echo)

    async with connect(kubeconfig(server=f"http://127.0.0.1:{server.port}"), user_agent="test") as kube:
        assert (await kube.get("/"))["Authorization"] == "Bearer secret"
