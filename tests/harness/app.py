"""One workload in a shop, with its Service and its profile."""

import asyncio
import os
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from itertools import groupby, zip_longest

from tests.harness import manifests
from tests.harness.manifests import condition, is_true, state_of
from tests.sandbox.waiting import until

_FIELDS = {"online": "onlineReplicas", "cutoff": "cutoffReplicas", "standby": "standbyReplicas"}
PATIENCE = float(os.environ.get("PODGATE_TEST_PATIENCE", "120"))  # lower it to see failures sooner


@dataclass
class History:
    """Which pods served, after each change to any pod."""

    serving: list[frozenset[str]] = field(default_factory=list)
    removed: dict[str, dict] = field(default_factory=dict)  # each pod as it was just before its deletion
    already_deleted: list[set[str]] = field(default_factory=list)  # at each change, where slices are counted

    def __repr__(self):
        return f"serving {[count for count, _ in groupby(map(len, self.serving))]}"

    @property
    def fewest(self):
        return min(map(len, self.serving))

    @property
    def most(self):
        """A slice lists a deleted pod until Kubernetes catches up, and a spare may relieve it sooner."""
        changes = zip_longest(self.serving, self.already_deleted, fillvalue=set())
        return max(len(serving - deleted) for serving, deleted in changes)


class App:
    def __init__(self, shop, name, kind="Deployment", *, label_mode=False, api_version="apps/v1"):
        self.shop = shop
        self.api = shop.api
        self.name = name
        self.kind = kind
        self.label_mode = label_mode
        self.plural = kind.lower() + "s"
        self.target = {"apiVersion": api_version, "kind": kind, "name": name}
        root = "/apis" if "/" in api_version else "/api"
        self.path = f"{root}/{api_version}/namespaces/{shop.name}/{self.plural}/{name}"
        self.profile_path = shop.path("replicaprofiles", name)
        # As of the last `until_ensured`.
        self.online, self.cutoff, self.standby = [], [], []

    async def add_profile(self, online=None, cutoff=0, standby=0, behavior=None, **spec):
        behavior = (manifests.LABEL_MODE if self.label_mode else {}) | (behavior or {})
        profile = manifests.profile(self.name, self.target, online, cutoff, standby, behavior, **spec)
        await self.shop.create("replicaprofiles", profile)

    async def set(self, **spec):
        """Change the profile: `online=3`, or any field of its spec."""
        await self.api.patch(self.profile_path, {"spec": {_FIELDS.get(k, k): v for k, v in spec.items()}})

    async def change(self, **spec):
        """Change the workload's spec."""
        await self.api.patch(self.path, {"spec": spec}, "strategic")

    async def roll(self, image):
        await self.change(template={"spec": {"containers": [{"name": "app", "image": image}]}})

    async def profile(self):
        return await self.api.get(self.profile_path)

    async def status(self):
        return (await self.profile()).get("status", {})

    async def replicas(self):
        return (await self.api.get(f"{self.path}/scale"))["spec"].get("replicas", 0)

    async def pods(self):
        """Those that are not being deleted."""
        pods = await self.api.items(self.shop.path("pods"), labelSelector=f"app={self.name}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    async def in_state(self, state):
        return sorted(pod["metadata"]["name"] for pod in await self.pods() if state_of(pod) == state)

    async def all_ready(self):
        return all(is_true(pod, "Ready") for pod in await self.pods())

    async def serving(self):
        """The pods that the Service's EndpointSlices send traffic to."""
        selector = f"kubernetes.io/service-name={self.name}"
        return {
            endpoint["targetRef"]["name"]
            for part in await self.api.items(self.shop.path("endpointslices"), labelSelector=selector)
            for endpoint in part["endpoints"] or ()
            if endpoint["conditions"].get("ready")
        }

    async def events(self, reason):
        selector = f"involvedObject.kind=ReplicaProfile,involvedObject.name={self.name},reason={reason}"
        return await self.api.items(self.shop.path("events"), fieldSelector=selector)

    def flips(self):
        """podgate's patches of this app's pods so far."""
        patches = self.shop.writes("pods", "status")
        return [write for write in patches if write["objectRef"]["name"].startswith(f"{self.name}-")]

    async def until_serving(self, wanted):
        """A number of pods, or their names."""

        async def as_wanted():
            serving = await self.serving()
            assert len(serving) == wanted if isinstance(wanted, int) else serving == set(wanted), serving
            return [serving]

        return (await until(as_wanted, what=f"{wanted} to serve", timeout=PATIENCE))[0]

    async def until_condition(self, kind, reason=None, status=None):
        """Of the profile's current generation. Returns its message."""

        async def holds():
            profile = await self.profile()
            found = condition(profile, kind)
            assert found.get("observedGeneration") == profile["metadata"]["generation"], profile.get("status")
            assert reason in (None, found["reason"]), profile["status"]
            assert status in (None, found["status"]), profile["status"]
            return found["message"]

        return await until(holds, what=f"{kind} {reason or status}", timeout=PATIENCE)

    async def until_no_condition(self, kind):
        async def gone():
            assert not condition(await self.profile(), kind)
            return True

        await until(gone, what=f"{kind} to go", timeout=PATIENCE)

    async def until_ensured(self, **instead):
        """Until the profile says so, and the pods, the workload and the Service all agree.

        The counts are the spec's, but for those given instead, as in `online=3`.
        """

        async def ensured():
            await self.until_condition("Ensured", status="True")
            spec, pods = (await self.profile())["spec"], await self.pods()
            self.online, self.cutoff, self.standby = (
                sorted(
                    pod["metadata"]["name"] for pod in pods if state_of(pod) == state and not _cordoned(pod)
                )
                for state in ("Online", "Cutoff", "Standby")
            )
            counts = [len(self.online), len(self.cutoff), len(self.standby)]
            assert counts == [instead.get(key, spec.get(name)) for key, name in _FIELDS.items()]
            assert await self.replicas() == len(pods) == sum(counts) + sum(map(_cordoned, pods))
            assert await self.serving() == set(self.online)
            return True

        await until(ensured, what="the profile to be Ensured", timeout=PATIENCE)

    @asynccontextmanager
    async def watched(self):
        """Record every change to the pods, from now until the end of the block."""
        history, pods, path = History(), {}, self.shop.path("pods")
        selector = f"app={self.name}"

        async def follow():
            async with aclosing(self.api.watch(path, labelSelector=selector)) as events:
                async for kind, pod in events:
                    meta = pod["metadata"]
                    if kind != "DELETED" and "deletionTimestamp" not in meta:
                        pods[meta["uid"]] = pod
                    elif before := pods.pop(meta["uid"], None):
                        history.removed[meta["name"]] = before
                    history.serving.append(frozenset(self._serving_among(pods.values())))

        async def caught_up():
            versions = {
                pod["metadata"]["uid"]: pod["metadata"]["resourceVersion"] for pod in await self.pods()
            }
            return versions == {uid: pod["metadata"]["resourceVersion"] for uid, pod in pods.items()}

        following = asyncio.create_task(follow())
        try:
            await until(caught_up, what="the watch to begin")
            history.serving[:] = [frozenset(self._serving_among(pods.values()))]
            yield history
            await until(caught_up, what="the watch to catch up")
        finally:
            following.cancel()

    def _serving_among(self, pods):
        for pod in pods:
            if is_true(pod, "Ready") and (not self.label_mode or state_of(pod) == "Online"):
                yield pod["metadata"]["name"]


def _cordoned(pod):
    return pod["metadata"].get("annotations", {}).get("podgate.dev/cordon") == "true"
