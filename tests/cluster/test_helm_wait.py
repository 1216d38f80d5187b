"""Helm 4 judges a profile in a chart by its standard conditions, with no check of podgate's own."""

import json

import pytest

from tests.harness import manifests
from tests.harness.app import PATIENCE, App
from tests.harness.endpoints import ENDPOINTS_MODE
from tests.harness.manifests import condition, is_true
from tests.harness.starter_chart import StarterChart
from tests.sandbox.skipping import skip_without_endpoints_mode


@pytest.fixture
def install(shop, tmp_path):
    skip_without_endpoints_mode(shop.cluster)

    async def with_a_profile_for(target):
        chart = await StarterChart(shop, tmp_path).create()
        spec = {"cutoff": 1, "behavior": ENDPOINTS_MODE, "replicasFrom": "Target"}
        profile = manifests.profile("web", App(shop, target).target, **spec)
        chart.template("ReplicaProfile").write_text(json.dumps(profile))
        flags = ["--set=replicaCount=2", "--wait", f"--timeout={PATIENCE:.0f}s"]
        return await chart.helm("install", "web", chart.path, *flags, check=False)

    return with_a_profile_for


async def test_wait_passes_once_the_profile_is_ready(shop, install):
    done = await install("web")

    assert done.returncode == 0, done.stderr
    profile = await App(shop, "web").profile()
    assert is_true(profile, "Ready")
    assert (profile["status"]["onlineReplicas"], profile["status"]["cutoffReplicas"]) == (1, 1)


async def test_wait_fails_on_a_profile_whose_target_is_missing(shop, install):
    done = await install("wbe")

    print(done.stderr)
    assert done.returncode == 1
    assert "ReplicaProfile" in done.stderr
    assert "Deployment/" not in done.stderr
    assert condition(await App(shop, "web").profile(), "Stalled")["reason"] == "TargetNotFound"
