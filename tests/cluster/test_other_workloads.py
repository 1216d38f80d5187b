"""Any workload with /scale, and pods that come from Kapacity."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager

import pytest

from tests.harness import manifests
from tests.harness.app import App
from tests.harness.custom_kinds import SCALE, install_crd
from tests.harness.manifests import GATE, is_true, merged
from tests.sandbox.waiting import until

API_VERSION = "tests.podgate.dev/v1"
KAPACITY_GATE = "kapacitystack.io/online"


def custom(kind, **fields):
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "web"}, **fields}


def replica_set(colour, replicas):
    template = merged(manifests.pod_template("web"), {"metadata": {"labels": {"colour": colour}}})
    selector = {"matchLabels": template["metadata"]["labels"]}
    return manifests.workload("ReplicaSet", f"web-{colour}", template, replicas=replicas, selector=selector)


@asynccontextmanager
async def fleet(shop, selector):
    """A Fleet, and its controller: it hands its replicas on to the ReplicaSet that spec.colour names."""
    fleets = await install_crd(shop, API_VERSION, "Fleet", scale=SCALE)
    await shop.create("services", manifests.service("web", {"app": "web"}))
    await shop.create("replicasets", replica_set("blue", 1))
    spec = {"replicas": 1, "colour": "blue"}
    await shop.api.create(fleets, custom("Fleet", spec=spec, status={"replicas": 0, "selector": selector}))

    async def control():
        async with aclosing(shop.api.watch(fleets)) as events:
            async for _, item in events:
                path = shop.path("replicasets", f"web-{item['spec']['colour']}")
                await shop.api.patch(path, {"spec": {"replicas": item["spec"]["replicas"]}})

    controller = asyncio.create_task(control())
    try:
        yield App(shop, "web", "Fleet", api_version=API_VERSION)
    finally:
        controller.cancel()


async def test_a_custom_workload_is_flipped_and_scaled(shop):
    async with fleet(shop, "app=web") as web:
        await web.add_profile(online=3, cutoff=2)
        await web.until_ensured()

        async with web.watched() as history:
            await web.set(online=2, cutoff=1)
            await web.until_ensured()

    assert history.fewest == 2
    assert not any(is_true(pod, "Ready") for pod in history.removed.values())


async def test_pods_with_several_owners_are_a_rollout(shop):
    async with fleet(shop, "app in (web, other),!retired") as web:
        await web.add_profile(online=1, cutoff=2)
        await web.until_ensured()
        await _until_the_next_second(shop, web)

        await shop.create("replicasets", replica_set("green", 3))

        await web.until_condition("Ensured", "RollingOut")
        await web.until_serving(4)
        await shop.api.patch(web.path, {"spec": {"colour": "green"}})
        await shop.api.delete(shop.path("replicasets", "web-blue"))
        await web.until_ensured()
        assert web.online[0].startswith("web-green")


async def test_a_selector_that_changes_is_followed(shop):
    async with fleet(shop, "colour=blue") as web:
        await web.add_profile(online=1, cutoff=2)
        await web.until_ensured()
        await shop.create("replicasets", replica_set("green", 3))
        await web.until_serving(4)

        await shop.api.patch(web.path, {"spec": {"colour": "green"}, "status": {"selector": "colour=green"}})

        async def the_closed_pods_are_green():
            return [name.split("-")[1] for name in await web.in_state("Cutoff")] == ["green"] * 2

        await until(the_closed_pods_are_green)
        await web.until_serving(4)


@pytest.mark.parametrize("selector", ["", "app=web&x=/../y", "app in (web"])
async def test_a_missing_or_malformed_selector_is_named_until_it_is_mended(shop, selector):
    async with fleet(shop, selector) as web:
        await web.add_profile(online=1, cutoff=1)

        assert "labelSelectorPath" in await web.until_condition("Applied", "BadSelector", "False")
        await web.until_serving(1)
        await shop.api.patch(web.path, {"status": {"selector": "app=web"}})
        await web.until_ensured()


async def test_a_kind_that_the_chart_has_not_granted_names_the_value(shop):
    herds = await install_crd(shop, API_VERSION, "Herd", scale=SCALE)
    await shop.api.create(herds, custom("Herd", spec={"replicas": 1}))
    web = App(shop, "web", "Herd", api_version=API_VERSION)

    await web.add_profile(online=1)

    assert "rbac.extraTargets" in await web.until_condition("Applied", "TargetForbidden", "False")
    await (await shop.workload("other")).until_serving(1)
    await shop.kubectl("delete", "rp", "web")


async def test_a_kind_that_is_missing_and_then_has_no_scale_is_named(shop):
    kind = "Flock" + shop.name.rpartition("-")[2]
    web = App(shop, "web", kind, api_version=API_VERSION)
    await web.add_profile(online=1)
    assert f"no kind {kind}" in await web.until_condition("Applied", "TargetNotFound", "False")

    await install_crd(shop, API_VERSION, kind)
    await web.until_condition("Applied", "TargetNotScalable", "False")

    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{web.plural}.tests.podgate.dev"
    await shop.api.patch(
        crd, [{"op": "add", "path": "/spec/versions/0/subresources", "value": {"scale": SCALE}}], "json"
    )
    await web.until_condition("Applied", "TargetForbidden", "False")


async def test_a_replication_controller_is_found_through_discovery(shop):
    web = App(shop, "web", "ReplicationController", api_version="v1")
    await shop.create("services", manifests.service("web", {"app": "web"}))
    await shop.create(
        web.plural, {"metadata": {"name": "web"}, "spec": {"template": manifests.pod_template("web")}}
    )

    await web.add_profile(online=2, cutoff=1)

    await web.until_ensured()


async def test_a_kapacity_manifest_drives_kapacitys_gate_with_no_restart(shop):
    await shop.inject(False)
    gated = {"spec": {"readinessGates": [{"conditionType": KAPACITY_GATE}]}}
    web = await shop.workload("web", "StatefulSet", replicas=3, template=gated)

    async def all_three_have_started():
        return sum(is_true(pod, "ContainersReady") for pod in await web.pods()) == 3

    await until(all_three_have_started)
    for name, online in (("web-0", False), ("web-1", False), ("web-2", True)):  # as Kapacity left them
        await shop.set_condition(name, KAPACITY_GATE, online)
    await web.until_serving({"web-2"})
    manifest = """
        apiVersion: podgate.dev/v1alpha1
        kind: ReplicaProfile
        metadata: {name: web}
        spec:
          scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: web}
          onlineReplicas: 2
          cutoffReplicas: 1
          standbyReplicas: 0
          paused: false
          allowedScalingDirection: Both
          behavior:
            podSorter: {type: WorkloadDefault}
            podTrafficController: {type: ReadinessGate}
    """

    async with web.watched() as history:
        await shop.kubectl("apply", "--validate=strict", "-f", "-", input=manifest)
        await web.until_ensured()
        assert web.online == ["web-0", "web-2"]
        await web.set(online=1, cutoff=2)
        await web.until_ensured()
        await shop.kubectl("delete", "rp", "web")
        await web.until_serving(3)

    assert not history.removed
    assert history.fewest == 1


async def test_kapacitys_gate_is_left_alone_on_a_pod_that_no_profile_targets(shop):
    pod = {"metadata": {"name": "theirs"}, "spec": {"readinessGates": [{"conditionType": KAPACITY_GATE}]}}
    await shop.create("pods", merged(manifests.pod_template("theirs"), pod))

    async def opened():
        return is_true(await shop.pod("theirs"), GATE)

    await until(opened)
    assert not manifests.condition(await shop.pod("theirs"), KAPACITY_GATE)


async def _until_the_next_second(shop, app):
    """Only the pods' ages tell which revision is the new one, and those are in whole seconds."""
    youngest = max(pod["metadata"]["creationTimestamp"] for pod in await app.pods())

    async def later():
        made = await shop.api.create(shop.path("configmaps"), {"metadata": {"name": "clock"}}, dryRun="All")
        return made["metadata"]["creationTimestamp"] > youngest

    await until(later)


async def test_a_neighbours_object_that_is_too_deep_to_parse_stops_no_watch(shop):
    neighbour = await shop.open(shop.cluster, shop.api)
    deep = json.dumps(custom("Fleet", spec="DEEP")).replace('"DEEP"', '{"a":' * 1100 + "1" + "}" * 1100)
    async with fleet(shop, "app=web") as web:
        await web.add_profile(online=2, cutoff=1)
        await web.until_ensured()

        await neighbour.kubectl("create", "-f", "-", input=deep)
        await web.set(online=1, cutoff=1)

        await web.until_ensured()
    await neighbour.close()
