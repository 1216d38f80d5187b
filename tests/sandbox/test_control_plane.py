"""The simulated kubelet behaves as the other tests assume, and a control plane leaves nothing behind."""

import asyncio
import uuid
from functools import partial

import pytest

from tests.sandbox.api import Api
from tests.sandbox.cluster import Cluster
from tests.sandbox.control_plane import ControlPlane
from tests.sandbox.leftovers import Footprint, owned_elsewhere
from tests.sandbox.simulated_kubelet import DEAD_SEEN
from tests.sandbox.waiting import until

PODS = "/api/v1/namespaces/default/pods"
GATE = "example.test/open"

# Under `--dist loadgroup`, one worker and so one extra cluster.
pytestmark = pytest.mark.xdist_group("sandbox")


@pytest.fixture(scope="module")
def own_cluster():
    with ControlPlane(nodes=2) as cluster:
        yield cluster


@pytest.fixture
async def admin(own_cluster):
    async with Api(Cluster.attach(own_cluster.directory)) as api:
        yield api


async def start_pod(admin, image="app", annotations=None, **spec):
    name = f"pod-{uuid.uuid4().hex[:8]}"
    container = {"name": "app", "image": image, "resources": {"requests": {"cpu": "500m"}}}
    metadata = {"name": name, "annotations": annotations}
    await admin.create(PODS, {"metadata": metadata, "spec": {"containers": [container], **spec}})
    return f"{PODS}/{name}"


async def annotate(admin, path, key, value):
    await admin.patch(path, {"metadata": {"annotations": {f"sandbox.test/{key}": value}}})


async def until_condition(admin, pod, kind, expected):
    """Wait for the condition's reason, or its status if it has none. None waits for it to go."""

    async def reached():
        conditions = (await admin.get(pod))["status"].get("conditions", [])
        assert {each["type"]: each.get("reason", each["status"]) for each in conditions}.get(kind) == expected
        return True

    await until(reached)


async def test_a_pod_is_ready_only_while_its_gate_is_open(admin):
    pod = await start_pod(admin, readinessGates=[{"conditionType": GATE}])
    await until_condition(admin, pod, "Ready", "ReadinessGatesNotReady")

    for gate, ready in [("True", "True"), ("False", "ReadinessGatesNotReady")]:
        patch = {"status": {"conditions": [{"type": GATE, "status": gate}]}}
        await admin.patch(f"{pod}/status", patch, "strategic")
        await until_condition(admin, pod, "Ready", ready)
        await until_condition(admin, pod, "ContainersReady", "True")


async def test_a_pod_fails_and_heals_on_request(admin):
    pod = await start_pod(admin, annotations={"sandbox.test/start-seconds": "0.3"})
    await until_condition(admin, pod, "Ready", "True")

    await annotate(admin, pod, "ready", "false")
    await until_condition(admin, pod, "Ready", "ContainersNotReady")

    await annotate(admin, pod, "ready", None)
    await until_condition(admin, pod, "Ready", "True")


async def test_a_broken_image_stays_pending(admin):
    pod = await start_pod(admin, image="broken")
    await until_condition(admin, pod, "Ready", "ContainersNotReady")

    status = (await admin.get(pod))["status"]
    assert status["phase"] == "Pending"
    assert status["containerStatuses"][0]["state"]["waiting"]["reason"] == "ImagePullBackOff"


async def test_a_dead_node_finishes_a_deletion_only_when_it_returns(admin):
    pod = await start_pod(admin, nodeName="node-1")
    await until_condition(admin, pod, "Ready", "True")

    await annotate(admin, "/api/v1/nodes/node-1", "dead", "true")

    async def the_kubelet_knows():
        return DEAD_SEEN in (await admin.get("/api/v1/nodes/node-1"))["metadata"]["annotations"]

    await until(the_kubelet_knows)
    await admin.delete(pod)
    await until_condition(admin, await start_pod(admin, nodeName="node-0"), "Ready", "True")
    await until_condition(admin, pod, "Ready", "True")

    await annotate(admin, "/api/v1/nodes/node-1", "dead", None)

    async def gone():
        return await admin.find(pod) is None

    await until(gone)


async def test_a_deferred_pod_shrinks_but_does_not_grow(own_cluster, admin):
    if own_cluster.version < (1, 33):
        pytest.skip("in-place resize needs Kubernetes 1.33")
    pod = await start_pod(admin, annotations={"sandbox.test/resize": "Deferred"})
    await until_condition(admin, pod, "Ready", "True")

    async def ask_for(cpu):
        container = {"name": "app", "resources": {"requests": {"cpu": cpu}}}
        await admin.patch(f"{pod}/resize", {"spec": {"containers": [container]}}, "strategic")

    async def has(cpu):
        return (await admin.get(pod))["status"]["containerStatuses"][0]["allocatedResources"] == {"cpu": cpu}

    await ask_for("50m")
    await until(partial(has, "50m"))

    await ask_for("1")
    await until_condition(admin, pod, "PodResizePending", "Deferred")
    assert await has("50m")

    await annotate(admin, pod, "resize", None)
    await until_condition(admin, pod, "PodResizePending", None)
    assert await has("1")


async def test_the_audit_log_holds_only_the_writes_of_service_accounts(own_cluster):
    as_default = ["--kubeconfig", own_cluster.kubeconfig_for("default", "default")]

    own_cluster.kubectl(*as_default, "get", "configmaps", check=False)
    own_cluster.kubectl(*as_default, "create", "configmap", "refused", check=False)

    events = await until(own_cluster.audit)
    assert [(event["verb"], event["responseStatus"]["code"]) for event in events] == [("create", 403)]


async def test_the_kubelet_outlives_the_api_server_and_its_history(own_cluster, admin):
    pod = await start_pod(admin, nodeName="node-0")
    await until_condition(admin, pod, "Ready", "True")

    own_cluster.compact_etcd()
    await asyncio.to_thread(own_cluster.restart_api_server)

    await annotate(admin, pod, "ready", "false")
    await until_condition(admin, pod, "Ready", "ContainersNotReady")


async def test_nothing_is_left_when_the_owner_is_killed():
    with owned_elsewhere(ControlPlane) as (owner, directory):
        footprint = Footprint(directory)
        assert len(footprint.left()) > 5

        owner.kill()

        await until(lambda: not footprint.left(), what="the cluster to vanish")
