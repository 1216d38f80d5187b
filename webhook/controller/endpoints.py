"""The driver of Endpoints mode. It writes the marks, repairs them, and removes those that are not wanted."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from webhook.controller.driver import DriverContext
from webhook.kube.access import may
from webhook.kube.cache import Cache
from webhook.kube.client import Kube
from webhook.kube.errors import Conflict, Forbidden, KubeError, NotFound
from webhook.kube.queue import Requeue, WorkQueue
from webhook.kube.resources import ENDPOINT_SLICES, ENDPOINTS, PODS, Json, Resource
from webhook.kube.store import Key
from webhook.kube.writes import Writer, retrying, write_each
from webhook.model import names
from webhook.model.endpoints import EndpointSet, parse_endpoint_set
from webhook.model.pod import Pod, parse_pod
from webhook.model.profile import Profile
from webhook.model.related import Service
from webhook.planning.marks import deferred_pods, marks_patch
from webhook.planning.observed import Observed, TrafficReply
from webhook.runtime.shutdown import in_background

log = logging.getLogger(__name__)

_SetKey = tuple[Resource, Key]

_RESOURCES = (ENDPOINT_SLICES, ENDPOINTS)  # Slices come first, because nearly every proxy reads those.
_CHECK_SECONDS = 2.0
_REST = 0.1  # This lets the events of a large change merge.


class EndpointsDriver:
    """It caches the objects in the namespaces that use the mode, and any other object that has marks."""

    def __init__(self, context: DriverContext) -> None:
        self._context = context
        self._wanted_namespaces: set[str] = set()
        self._caches = {
            resource: Cache(
                context.kube,
                resource,
                self._parse,
                partial(self._changed, resource),
                needed=self._wanted_namespaces,
            )
            for resource in _RESOURCES
        }
        self._enabled: asyncio.Future[bool] = asyncio.Future()
        self._asking: set[Key] = set()  # the profiles that want the mode while it is disabled
        self._held_over: set[Key] = set()  # the profiles in other modes that wait for their marks to go
        self._loaded_namespaces: set[str] = set()
        self._errors: dict[str, str] = {}  # by namespace
        self._sets_of: defaultdict[str, set[_SetKey]] = defaultdict(set)  # by pod UID
        self._planned: dict[str, bool] = {}  # whether a plan wants each pod on, by UID
        self._deferred: set[str] = set()  # the UIDs of those whose traffic that plan leaves to the next
        self._pods_of: dict[Key, frozenset[str]] = {}
        self._off_since: dict[Key, float] = {}
        self._repairs = WorkQueue(self._repair)
        context.cache.on_pod_change.append(self._pod_changed)

    async def run(self) -> None:
        """The chart's value shows in podgate's rights, so those say whether the mode is enabled."""
        try:
            while True:
                try:
                    enabled = await may(self._context.kube, "patch", ENDPOINT_SLICES)
                except KubeError:
                    await asyncio.sleep(_CHECK_SECONDS)
                    continue
                if enabled:
                    await self._run_while_allowed()
                self._set_enabled(False)
                await asyncio.sleep(_CHECK_SECONDS)
                while not self._asking:  # noqa: ASYNC110 - The rights are asked for only while they matter.
                    await asyncio.sleep(_CHECK_SECONDS)
        finally:
            self._set_enabled(False)
            self._enabled = asyncio.Future()
            for memory in (
                self._planned,
                self._deferred,
                self._pods_of,
                self._off_since,
                self._asking,
                self._held_over,
            ):
                memory.clear()

    async def prepare(self, profile: Profile) -> None:
        namespace = profile.namespace
        if not await asyncio.shield(self._enabled):
            self._asking.add(profile.key)
        elif namespace not in self._loaded_namespaces:
            self._wanted_namespaces.add(namespace)
            try:
                await asyncio.gather(*(cache.load(namespace) for cache in self._caches.values()))
            except KubeError as error:
                self._errors[namespace] = str(error)
                asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._context.on_reply, profile.key)
            else:
                self._loaded_namespaces.add(namespace)
                self._errors.pop(namespace, None)

    def reply(self, observed: Observed) -> TrafficReply:
        key, on, off = observed.profile.key, set[str](), set[str]()
        if self._enabled.done() and not self._enabled.result():
            return TrafficReply(disabled=True)
        if key[0] not in self._loaded_namespaces:
            return TrafficReply(error=self._errors.get(key[0], "they have not been listed yet"))
        listed, unready = set[str](), set[str]()
        for uid, current in self._listings(observed.pods):
            (off if current.holds(uid) else on).add(uid)
            if current.is_slice:
                listed.add(uid)
                if not current.members[uid].gets_traffic:
                    unready.add(uid)
        # A drain starts again if a pod that is closed has had traffic, as after an outage.
        if key not in self._off_since or any(
            pod.uid in on and pod.closed_in_endpoints for pod in observed.pods
        ):
            self._off_since[key] = time.time()
        unlisted = _selected(
            [pod for pod in observed.pods if pod.uid not in listed], observed.related.services
        )
        return TrafficReply(
            frozenset(on),
            self._off_since[key],
            off=frozenset(off),
            unlisted=unlisted,
            unready=frozenset(unready),
        )

    async def switch(self, observed: Observed, on: frozenset[str]) -> None:
        key, uids = observed.profile.key, frozenset(pod.uid for pod in observed.pods)
        self._unplan(self._pods_of.get(key, frozenset()) - uids)
        self._pods_of[key] = uids
        self._planned.update({uid: uid in on for uid in uids})
        self._deferred -= uids
        self._deferred |= deferred_pods(observed.pods, observed.traffic, on)
        if key[0] not in self._loaded_namespaces:
            raise KubeError(self._errors.get(key[0], "they have not been listed yet"))
        sets = {each for uid in uids for each in self._sets_of.get(uid, ())}
        for resource in _RESOURCES:
            for _, error in await write_each((each for each in sets if each[0] is resource), self._write):
                raise error

    def forget(self, key: Key) -> None:
        self._off_since.pop(key, None)
        self._unplan(self._pods_of.pop(key, frozenset()))

    def still_holds(self, observed: Observed) -> frozenset[str]:
        held = frozenset(
            uid for uid, each in self._listings(observed.pods) if each.is_slice and each.holds(uid)
        )
        if held:
            self._held_over.add(observed.profile.key)
        else:
            self._held_over.discard(observed.profile.key)
        return held

    @staticmethod
    async def release(
        kube: Kube, writer: Writer, namespace: str | None, profiles: Sequence[Profile]
    ) -> list[str]:
        try:
            for resource in _RESOURCES:
                listed = kube.items(resource.path(namespace))
                marked = [
                    each async for raw in listed if _is_marked(raw) and (each := parse_endpoint_set(raw))
                ]
                for _, error in await write_each(marked, partial(_release, kube, writer, resource)):
                    raise error
        except Forbidden:
            if profiles:  # Otherwise the mode is not in use, and nobody need have these rights.
                raise
        return []

    def _listings(self, pods: Iterable[Pod]) -> Iterator[tuple[str, EndpointSet]]:
        """Each pod's UID, with each object that lists it."""
        for pod in pods:
            for resource, name in self._sets_of.get(pod.uid, ()):
                if current := self._caches[resource].get(*name):
                    yield pod.uid, current

    async def _run_while_allowed(self) -> None:
        caches = self._caches.values()
        try:
            async with in_background(self._repairs.run(list), *(cache.run() for cache in caches)):
                self._set_enabled(True)
                while not any(isinstance(cache.error, Forbidden) for cache in caches):  # noqa: ASYNC110
                    await asyncio.sleep(_CHECK_SECONDS)
        finally:
            self._loaded_namespaces.clear()
            for cache in caches:
                cache.reset()
                for namespace in list(cache.namespaces()):
                    cache.forget(namespace)

    def _set_enabled(self, enabled: bool) -> None:
        self._enabled = asyncio.Future() if self._enabled.done() else self._enabled
        self._enabled.set_result(enabled)
        asking, self._asking = self._asking, set()  # Those that still want the mode will ask again.
        for key in (*asking, *self._pods_of):
            self._context.on_reply(key)

    def _parse(self, raw: Json) -> EndpointSet | None:
        wanted = raw["metadata"]["namespace"] in self._wanted_namespaces or _is_marked(raw)
        return parse_endpoint_set(raw) if wanted else None

    def _changed(self, resource: Resource, old: EndpointSet | None, new: EndpointSet | None) -> None:
        if old:
            for uid in old.members:
                self._sets_of[uid].discard((resource, old.key))
                if not self._sets_of[uid]:
                    del self._sets_of[uid]
        if new:
            for uid in new.members:
                self._sets_of[uid].add((resource, new.key))
            self._repairs.add((resource, new.key))
        for each in filter(None, (old, new)):
            for profile in self._context.cache.profiles.within(each.namespace):
                pods = self._pods_of.get(profile.key, frozenset())
                if profile.key in self._held_over or not pods.isdisjoint(each.members):
                    self._context.on_reply(profile.key)

    def _pod_changed(self, pod: Pod) -> None:
        for each in self._sets_of.get(pod.uid, ()):
            self._repairs.add(each)

    def _unplan(self, uids: frozenset[str]) -> None:
        for uid in uids:
            self._planned.pop(uid, None)
            self._deferred.discard(uid)
            for each in self._sets_of.get(uid, ()):
                self._repairs.add(each)

    async def _repair(self, key: _SetKey) -> Requeue:
        if self._context.cache.pods.behind:
            return Requeue(failed=True)
        try:
            await self._write(key)
        except KubeError as error:
            log.warning("cannot write endpoints", extra={"object": "/".join(key[1]), "error": str(error)})
            return Requeue(failed=True, rest=error.retry_after)
        return Requeue(rest=_REST)

    async def _write(self, key: _SetKey) -> None:
        resource, name = key
        cache, in_cache = self._caches[resource], partial(self._context.cache.pods.get, name[0])
        patch_for = partial(marks_patch, planned=self._planned, deferred=self._deferred)

        async def attempt() -> None:
            if not ((current := cache.get(*name)) and patch_for(current, pods=in_cache)):
                return
            # A pod that left the cache during the reads would be neither known nor gone, and be let in.
            pods = {each.pod: in_cache(each.pod) for each in current.members.values()}.get
            keep_held = await unknown_but_held(self._context.kube, current, pods)
            if patch := patch_for(current, pods=pods, keep_held=keep_held):
                try:
                    cache.put_written(await self._context.writer.patch(resource, *name, patch))
                except (Conflict, NotFound) as error:
                    await cache.reload(name)
                    raise Conflict(409, str(error)) from error

        await retrying(attempt)


def _selected(pods: Sequence[Pod], services: Iterable[Service]) -> frozenset[str]:
    """A namespace may have thousands of Services, so the labels that any of the pods has narrow them down."""
    labels = {label for pod in pods for label in pod.labels.items()}
    selectors = [each.selector for each in services if pods and each.selector.equalities().items() <= labels]
    return frozenset(pod.uid for pod in pods if any(each.matches(pod.labels) for each in selectors))


async def unknown_but_held(kube: Kube, current: EndpointSet, pods: Callable[[str], Pod | None]) -> set[str]:
    """The held pods that are not in the cache and must stay held: those that are gone, and new spares.

    They are read, because a pod may also be missing from the cache for having lost its labels.
    """
    held = {uid: each.pod for uid, each in current.members.items() if current.holds(uid)}
    unknown = {uid: name for uid, name in held.items() if not ((pod := pods(name)) and pod.uid == uid)}
    found = await asyncio.gather(
        *(kube.find(PODS.path(current.namespace, name)) for name in unknown.values())
    )
    existing = map(parse_pod, filter(None, found))
    return unknown.keys() - {pod.uid for pod in existing if not (pod.state and pod.closed_in_endpoints)}


def _is_marked(raw: Json) -> bool:
    return names.CLOSED_ENDPOINTS in (raw["metadata"].get("annotations") or {})


async def _release(kube: Kube, writer: Writer, resource: Resource, listed: EndpointSet) -> None:
    async def attempt() -> None:
        raw = await kube.find(resource.path(*listed.key))
        labelled = kube.items(PODS.path(listed.namespace), {"labelSelector": names.STATE})
        pods = {pod.name: pod async for each in labelled if (pod := parse_pod(each))}
        current = parse_endpoint_set(raw) if raw else None
        if current and (patch := marks_patch(current, {}, pods.get, pods_may_lag=False)):
            await writer.patch(resource, *listed.key, patch)

    await retrying(attempt)
