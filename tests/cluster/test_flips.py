"""The main job: pods enter and leave traffic as a profile says."""

import asyncio

import pytest

from tests.harness import manifests
from tests.harness.app import App
from tests.harness.manifests import GATE, STATE, condition, is_true, merged, state_of
from tests.sandbox.api import ApiError
from tests.sandbox.simulated_kubelet import START_SECONDS
from tests.sandbox.waiting import until

KINDS = ["Deployment", "ReplicaSet", "StatefulSet"]


@pytest.mark.parametrize("kind", KINDS)
async def test_a_profile_opens_spares_and_closes_them_with_one_write_each(shop, kind):
    web = await shop.app("web", kind, online=2, cutoff=4)
    spares = web.cutoff
    await shop.let_podgate_catch_up()
    before = len(web.flips())

    async with web.watched() as history:
        await web.set(online=6, cutoff=0)
        await web.until_ensured()
        await web.set(online=2, cutoff=4)
        await web.until_ensured()

    await shop.let_podgate_catch_up()
    assert history.fewest == 2
    assert not history.removed
    assert len(web.flips()) - before == 2 * len(spares)
    assert kind != "StatefulSet" or web.online == ["web-0", "web-1"]


@pytest.mark.parametrize("kind", KINDS)
async def test_the_target_is_scaled_to_the_sum(shop, kind):
    web = await shop.workload("web", kind, replicas=1)

    await web.add_profile(online=2, cutoff=3)

    await web.until_ensured()
    assert await web.replicas() == 5
    assert (await until(lambda: web.events("UpdateScale")))[0]["message"] == f"Scaled {kind} web from 1 to 5"


async def test_status_and_events_say_what_serves(shop):
    web = await shop.app(online=2, cutoff=1)
    await web.set(online=3, cutoff=0)
    await web.until_ensured()

    profile = await web.profile()
    status = profile["status"]
    assert (status["onlineReplicas"], status["cutoffReplicas"], status["standbyReplicas"]) == (3, 0, 0)
    assert status["observedGeneration"] == profile["metadata"]["generation"] == 2
    assert status["selector"] == f"app=web,{STATE}=Online"
    assert is_true(profile, "Applied")
    await until(lambda: web.events("OnlinePods"))
    await until(lambda: web.events("CutoffPods"))
    header, row = (await shop.kubectl("get", "rp")).stdout.splitlines()
    assert header.split()[:7] == ["NAME", "TARGET", "DESIRED", "ONLINE", "CUTOFF", "STANDBY", "ENSURED"]
    assert row.split()[:7] == ["web", "web", "3", "3", "0", "0", "True"]


async def test_nothing_is_written_when_nothing_needs_to_change(shop):
    web = await shop.app(online=2, cutoff=2)
    await shop.let_podgate_catch_up()

    def writes():
        return [
            w
            for w in shop.writes()
            if w["objectRef"].get("name", "").startswith("web") and w["objectRef"]["resource"] != "events"
        ]

    before = len(writes())
    for pod in web.online + web.cutoff:
        await shop.annotate(pod, {"example.com/noise": "1"})
        await shop.label(pod, {"noise": "1"})
    await shop.let_podgate_catch_up()

    assert len(writes()) == before


async def test_pods_with_no_profile_open_at_once(shop):
    web = await shop.workload(replicas=3)

    await web.until_serving(3)

    assert all(state_of(pod) == "Online" and is_true(pod, GATE) for pod in await web.pods())
    await until(lambda: len(web.flips()) == 3)


async def test_a_pod_that_only_shares_the_labels_is_not_the_workloads(shop):
    web = await shop.app(online=1, cutoff=1)

    await shop.create("pods", merged(manifests.pod_template("web"), {"metadata": {"name": "debug"}}))

    await web.until_serving({*web.online, "debug"})
    assert await web.in_state("Cutoff") == web.cutoff


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
async def test_a_profile_applied_before_its_target_lets_no_extra_pod_serve(shop, kind):
    web = App(shop, "web", kind)
    await web.add_profile(online=1, cutoff=3)
    assert f"{kind} web does not exist" in await web.until_condition("Applied", "TargetNotFound", "False")

    async with web.watched() as history:
        held = {"metadata": {"annotations": {START_SECONDS: "3600"}}}
        await shop.workload("web", kind, replicas=4, template=held)
        await until(lambda: _states_are(web, ["Cutoff"] * 3 + ["Online"]))
        (first,) = await web.in_state("Online")
        # A spare that started sooner would be opened to relieve it, and both might serve.
        await shop.annotate(first, {START_SECONDS: "0"})
        await web.until_serving({first})
        for spare in await web.in_state("Cutoff"):
            await shop.annotate(spare, {START_SECONDS: "0"})
        await web.until_ensured()

    assert history.most == 1
    opened = [
        flip["objectRef"]["name"] for flip in web.flips() if state_of(flip["requestObject"]) == "Online"
    ]
    assert opened == [first]
    assert kind != "StatefulSet" or first == "web-0"


async def test_a_profile_applied_before_its_deployment_converges(shop):
    web = App(shop, "web")
    await web.add_profile(online=1, cutoff=1)
    await web.until_condition("Applied", "TargetNotFound", "False")
    assert (await until(lambda: web.events("TargetNotFound")))[0]["type"] == "Warning"

    await shop.workload()

    await web.until_ensured()


async def test_a_paused_profile_flips_nothing_but_opens_a_replacement(shop):
    web = await shop.app(online=2, cutoff=2)
    await web.set(paused=True, online=4, cutoff=1)
    await web.until_condition("Applied", "Paused", "False")

    await shop.delete_pod(web.cutoff[0])

    assert web.cutoff[1] not in await web.until_serving(3)
    assert await web.replicas() == 4
    await web.set(paused=False)
    await web.until_ensured()


async def test_deleting_a_profile_opens_its_pods_and_keeps_the_replicas(shop):
    web = await shop.app(online=1, cutoff=3)

    await shop.kubectl("delete", "rp", "web")

    pods = await web.pods()  # the deletion has waited for the finalizer
    assert [state_of(pod) for pod in pods] == ["Online"] * 4
    assert not any(
        "controller.kubernetes.io/pod-deletion-cost" in pod["metadata"]["annotations"] for pod in pods
    )
    await web.until_serving(4)


async def test_pods_open_even_if_the_finalizer_is_torn_off(shop):
    web = await shop.app(online=1, cutoff=2)

    async def gone():
        try:
            await shop.api.patch(web.profile_path, {"metadata": {"finalizers": None}})
            await shop.api.delete(web.profile_path)
        except ApiError as error:
            return error.status == 404

    await until(gone)

    await web.until_serving(3)


async def test_gated_pods_are_still_managed_once_the_namespace_is_unlabelled(shop):
    web = await shop.app(online=1, cutoff=2)
    await shop.inject(False)

    await web.set(online=2, cutoff=1)

    await web.until_ensured()


async def test_pods_with_no_gate_are_found_labelled_and_named(shop):
    await shop.inject(False)
    web = await shop.workload(replicas=3)
    names = await web.until_serving(3)

    await web.add_profile(online=2, cutoff=1)

    message = await web.until_condition("Applied", "UngatedPods", "False")
    assert all(name in message for name in names)
    await until(lambda: _states_are(web, ["Online"] * 3))
    await shop.inject(True)
    await shop.delete_pod(min(names))
    await web.until_ensured()


async def test_pods_made_with_no_gate_under_a_running_profile_are_found(shop):
    web = await shop.app(online=2, cutoff=1)
    await shop.inject(False)

    await shop.delete_pod(web.online[0])

    await until(lambda: _states_are(web, ["Cutoff", "Online", "Online"]))
    await web.until_ensured()


@pytest.mark.parametrize("forged", [None, "Online", "New", "Bogus"])
async def test_a_lost_or_forged_state_label_is_put_right(shop, forged):
    web = await shop.app(online=2, cutoff=1)
    online, spare = web.online, web.cutoff[0]

    async with web.watched() as history:
        await shop.label(spare, {STATE: forged})
        await shop.label(online[0], {STATE: None})
        await until(lambda: _states_are(web, ["Cutoff", "Online", "Online"]))
        await web.until_ensured()

    assert web.online == online
    assert history.fewest == history.most == 2


async def test_a_spare_that_is_relabelled_out_of_its_workload_opens(shop):
    web = await shop.app(online=1, cutoff=1)
    spare = web.cutoff[0]

    await shop.label(spare, {"app": "isolated"})

    async def opened():
        return is_true(await shop.pod(spare), "Ready")

    await until(opened)
    await web.until_ensured()


async def test_another_controllers_condition_survives_a_hundred_flips(shop):
    web = await shop.app("web", "ReplicaSet", online=1, cutoff=1)
    pods = web.online + web.cutoff
    flipping = True

    async def write_and_check(pod):
        count = 0
        while flipping:
            if count:
                assert condition(await shop.pod(pod), "example.com/theirs")["message"] == str(count)
            count += 1
            theirs = {"type": "example.com/theirs", "status": "True", "message": str(count)}
            await shop.api.patch(
                shop.path("pods", pod, "status"), {"status": {"conditions": [theirs]}}, "strategic"
            )
            await asyncio.sleep(0.03)  # the other controller's pace

    async with asyncio.TaskGroup() as others:
        for pod in pods:
            others.create_task(write_and_check(pod))
        for online in (2, 0) * 25:
            await web.set(online=online, cutoff=2 - online)
            await until(lambda online=online: _states_are(web, ["Online" if online else "Cutoff"] * 2))
        flipping = False

    await until(lambda: len(web.flips()) >= 100)


async def test_the_others_flip_while_one_replica_cannot_be_scheduled(shop):
    apart = {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "kubernetes.io/hostname"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    web = await shop.app(online=1, cutoff=2, template={"spec": {"affinity": affinity}})
    await web.set(cutoff=3)
    assert "cannot be scheduled" in await web.until_condition("Ensured", "PodsStuck")

    await web.set(online=3, cutoff=1)
    await web.until_serving(3)
    await web.set(online=2, cutoff=2)
    await web.until_serving(2)


async def test_what_serves_is_spread_over_the_nodes(shop):
    web = await shop.app(online=6, template=manifests.ON_EVERY_NODE)

    await web.set(online=3, cutoff=3)

    await web.until_ensured()
    assert len({(await shop.pod(name))["spec"]["nodeName"] for name in web.online}) == 3


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"onlineReplicas": -1}, "greater than or equal to 0"),
        ({"scaleTargetRef": {"name": "other"}}, "immutable"),
        ({"scaleTargetRef": {"name": "../secrets"}}, "should match"),
        ({"allowedScalingDirection": "Sideways"}, "supported values"),
        ({"behavior": {"podSorter": {"type": "External"}}}, "needs external.name"),
        ({"behavior": {"disruptionBudget": {"maxUnavailable": "many"}}}, "percentage"),
        ({"behavior": {"steps": {"percent": 0}}}, "greater than or equal to 1"),
    ],
)
async def test_a_bad_profile_is_refused_with_the_reason(shop, spec, complaint):
    web = App(shop, "web")
    await web.add_profile(online=1)

    with pytest.raises(ApiError, match=complaint):
        await shop.api.patch(web.profile_path, {"spec": spec})


async def _states_are(app, states):
    found = sorted(str(state_of(pod)) for pod in await app.pods())
    assert found == states
    return True
