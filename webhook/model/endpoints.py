"""EndpointSlices and the older Endpoints, and how podgate holds a pod back in them.

An annotation lists each held pod by UID, and says whether Kubernetes would have it serve. So a mark can be
undone exactly, by anyone, and a webhook can keep it when Kubernetes writes the object again.
"""

import json
from collections.abc import Callable, Container, Iterator, Mapping, Set
from dataclasses import dataclass, field

import msgspec

from webhook.model import names
from webhook.model.raw import Json, Named, dig, identity
from webhook.model.record import record

Marks = Mapping[str, bool]

_SLICE_CONTROLLER = "endpointslice-controller.k8s.io"


@dataclass(frozen=True, slots=True)
class Member:
    pod: str
    gets_traffic: bool


@record
class EndpointSet(Named):
    """An EndpointSlice or an Endpoints object."""

    key_of_items: str  # `endpoints` in a slice, and `subsets` in the other
    items: list[Json] = field(compare=False)
    members: Mapping[str, Member]  # by UID
    marks: Marks | None  # None if it has no annotation

    @property
    def is_slice(self) -> bool:
        return self.key_of_items == "endpoints"

    def holds(self, uid: str) -> bool:
        return uid in (self.marks or ()) and not self.members[uid].gets_traffic

    def remarked(
        self, closed: Container[str], is_ready: Callable[[str], bool], left_serving: Set[str] = frozenset()
    ) -> tuple[list[Json], Marks]:
        """The items and the marks with just those pods held. A pod is made ready only if it still is.

        The `left_serving` pods only keep their marks, by which the webhook holds them in the next write.
        """
        before = self.marks or {}
        would_serve = {uid: each.gets_traffic or before.get(uid, False) for uid, each in self.members.items()}
        marks = {uid: serves for uid, serves in would_serve.items() if uid in closed}
        wanted = dict.fromkeys(marks.keys() - left_serving, False)
        wanted |= {uid: is_ready(uid) for uid in before if uid not in marks and would_serve.get(uid)}
        if not self.is_slice:
            return [_in_subset(subset, wanted) for subset in self.items], marks
        return [_in_slice(endpoint, wanted, marks) for endpoint in self.items], marks


def parse_endpoint_set(raw: Json) -> EndpointSet | None:
    """None for a slice that Kubernetes did not make from a Service's pods."""
    is_slice = "addressType" in raw
    if (
        is_slice
        and dig(raw, "metadata", "labels", "endpointslice.kubernetes.io/managed-by") != _SLICE_CONTROLLER
    ):
        return None
    key = "endpoints" if is_slice else "subsets"
    items = raw.get(key) or []
    members = {
        uid: Member(item["targetRef"]["name"], serves)
        for item, serves in (_slice_members(items) if is_slice else _subset_members(items))
        if (uid := _pod_uid(item))
    }
    text = dig(raw, "metadata", "annotations", names.CLOSED_ENDPOINTS)
    return EndpointSet(*identity(raw), key, items, members, None if text is None else _parse_marks(text))


def format_marks(marks: Marks) -> str:
    return json.dumps(marks, separators=(",", ":"), sort_keys=True)


def _parse_marks(text: str) -> Marks:
    try:
        return msgspec.json.decode(text, type=dict[str, bool])
    except msgspec.MsgspecError:
        return {}  # The sidecar marks the closed pods again.


def _pod_uid(item: Json) -> str:
    return str(dig(item, "targetRef", "uid") or "") if dig(item, "targetRef", "kind") == "Pod" else ""


def _slice_members(endpoints: list[Json]) -> Iterator[tuple[Json, bool]]:
    for endpoint in endpoints:
        conditions = endpoint.get("conditions") or {}
        yield endpoint, conditions.get("ready", True) or conditions.get("serving", False)


def _subset_members(subsets: list[Json]) -> Iterator[tuple[Json, bool]]:
    for key in ("notReadyAddresses", "addresses"):
        yield from ((address, key == "addresses") for subset in subsets for address in subset.get(key) or ())


def _in_slice(endpoint: Json, wanted: Mapping[str, bool], marks: Marks) -> Json:
    if (serving := wanted.get(_pod_uid(endpoint))) is None:
        return endpoint
    conditions = endpoint.get("conditions") or {}
    ready = serving and not conditions.get("terminating")
    if not (serving or conditions.get("terminating") or _pod_uid(endpoint) in marks):
        # The pod may be Ready after all. Leaving this out means the same, and makes Kubernetes look again.
        conditions = {name: value for name, value in conditions.items() if name != "terminating"}
    return endpoint | {"conditions": conditions | {"ready": ready, "serving": serving}}


def _in_subset(subset: Json, wanted: Mapping[str, bool]) -> Json:
    groups: dict[str, list[Json]] = {}
    for address, is_ready in _subset_members([subset]):
        ready = wanted.get(_pod_uid(address), is_ready)
        groups.setdefault("addresses" if ready else "notReadyAddresses", []).append(address)
    return groups | ({"ports": subset["ports"]} if "ports" in subset else {})
