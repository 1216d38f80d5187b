"""A pod's CPU and memory: what it requests, what the kubelet has granted, and what the scheduler counts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from webhook.model.quantity import CPU, MEBIBYTE, MEMORY, parse_amount
from webhook.model.raw import Json, dig
from webhook.model.record import shared_if_small


class Slot(NamedTuple):
    """One request of one container."""

    container: str
    resource: str = CPU


Sizes = Mapping[Slot, int]  # millicores or bytes

_SMALLEST_CPU = 10  # The kernel cannot enforce a lower limit.


class Role(Enum):
    APP = auto()
    SIDECAR = auto()  # an init container that keeps running
    INIT = auto()  # an init container that runs to its end, and cannot be resized


@dataclass(frozen=True, slots=True)
class Request:
    slot: Slot
    role: Role
    amount: int
    limit: int | None = None
    granted: tuple[int, ...] = ()  # the requests that the kubelet reports as allocated and as in force
    restarts_on_resize: bool = False


@dataclass(frozen=True, slots=True)
class Resources:
    every_request: tuple[Request, ...] = ()  # in the order in which the containers start
    guaranteed: bool = False  # its QoS class
    pod_level: tuple[tuple[str, int], ...] = ()  # the requests in spec.resources
    refusal: str = ""  # why the kubelet has not made some resize: Deferred, Infeasible or Error
    readable: bool = True  # False if a request or a limit is not a quantity
    requests: Sizes = field(init=False, compare=False)  # those that podgate may change

    def __post_init__(self) -> None:
        # The QoS class cannot change, so a Guaranteed pod's memory could shrink only with its limit.
        resizable = {
            each.slot: each.amount
            for each in self.every_request
            if each.role is not Role.INIT
            and not each.restarts_on_resize
            and not (self.guaranteed and each.slot.resource == MEMORY)
        }
        object.__setattr__(self, "requests", resizable)

    def refusal_of(self, slots: Collection[Slot]) -> str:
        """The pod's condition outlasts a resize that was taken back, and may be about other requests."""
        pending = (each for each in self.every_request if set(each.granted) != {each.amount})
        return self.refusal if self.refusal and any(each.slot in slots for each in pending) else ""

    def has_granted(self, slots: Collection[Slot]) -> bool:
        """Whether the kubelet has granted those requests as they are in the spec."""
        ours = (each for each in self.every_request if each.slot in slots)
        return not self.refusal_of(slots) and all(g == each.amount for each in ours for g in each.granted)

    def limit_follows(self, request: Request) -> bool:
        """A resize may not change the QoS class. With spec.resources, a Guaranteed pod may have no limit."""
        return self.guaranteed and request.slot.resource == CPU and request.limit == request.amount

    def within_limits(self, sizes: Sizes) -> Sizes:
        """Those sizes, lowered to any limit that would stay as it is in a resize."""
        limits = {each.slot: each.limit for each in self.every_request if not self.limit_follows(each)}
        return {slot: min(size, limits.get(slot) or size) for slot, size in sizes.items()}

    def after_resize(self, sizes: Sizes) -> "Resources":
        """As it will be once the kubelet has granted those requests."""
        resized = []
        for each in self.every_request:
            amount = sizes.get(each.slot, each.amount)
            limit = amount if self.limit_follows(each) else each.limit
            resized.append(replace(each, amount=amount, limit=limit, granted=()))
        return replace(self, every_request=tuple(resized), refusal="")

    def pod_total(self, resource: str, sizes: Sizes) -> int:
        """What the scheduler would count if the pod had those requests.

        This follows PodRequests in k8s.io/component-helpers, but for the overhead, which no resize changes.
        """
        running = init_peak = 0
        for each in self.every_request:
            amount = sizes.get(each.slot, each.amount) if each.slot.resource == resource else 0
            if each.role is Role.INIT:  # It runs beside the sidecars that started before it.
                init_peak = max(init_peak, running + amount)
            else:
                running += amount
        return dict(self.pod_level).get(resource, max(running, init_peak))

    def reserved(self, resource: str) -> int:
        """What the scheduler counts now. It ignores a request that the kubelet will never grant."""
        infeasible = self.refusal == "Infeasible"
        counted = {
            each.slot: max(each.granted if infeasible else (each.amount, *each.granted), default=each.amount)
            for each in self.every_request
        }
        return self.pod_total(resource, counted)


def shrunk(full: Sizes, resource: str, percent: int) -> Sizes:
    """The requests for that resource, rounded up to a millicore or a mebibyte."""
    unit, smallest = (1, _SMALLEST_CPU) if resource == CPU else (MEBIBYTE, MEBIBYTE)
    return {
        slot: min(size, max(smallest, math.ceil(size * percent / 100 / unit) * unit))
        for slot, size in full.items()
        if slot.resource == resource
    }


def parse_resources(spec: Json, status: Json, conditions: Mapping[str, Json]) -> Resources:
    reported = {
        each["name"]: (each.get("allocatedResources") or {}, dig(each, "resources", "requests") or {})
        for kind in ("containerStatuses", "initContainerStatuses")
        for each in status.get(kind) or ()
    }
    requests = tuple(
        (
            (raw["name"], resource),
            Role.APP if kind == "containers" else Role.SIDECAR if _keeps_running(raw) else Role.INIT,
            dig(resources, "requests", resource),
            dig(resources, "limits", resource),
            tuple([amounts.get(resource) for amounts in reported.get(raw["name"], ())]),
            {"resourceName": resource, "restartPolicy": "RestartContainer"} in raw.get("resizePolicy", ()),
        )
        for kind in ("initContainers", "containers")
        for raw in spec.get(kind) or ()
        if (resources := raw.get("resources"))
        for resource in (CPU, MEMORY)
    )
    pod_level = tuple((dig(spec, "resources", "requests") or {}).items())
    return _parse_once(requests, status.get("qosClass") == "Guaranteed", pod_level, _refusal(conditions))


def template_requests(workload: Json) -> Sizes:
    """From spec.template, where a custom kind may keep anything at all."""
    try:
        return parse_resources(dig(workload, "spec", "template", "spec"), {}, {}).requests
    except (AttributeError, KeyError, TypeError):
        return {}


def _keeps_running(init_container: Json) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _refusal(conditions: Mapping[str, Json]) -> str:
    pending, in_progress = conditions.get("PodResizePending"), conditions.get("PodResizeInProgress")
    if pending and pending.get("status") == "True":
        return str(pending.get("reason", "Deferred"))
    return "Error" if in_progress and in_progress.get("reason") == "Error" else ""


@shared_if_small
def _parse_once(
    fields: tuple[tuple[tuple[str, str], Role, object, object, tuple[object, ...], bool], ...],
    guaranteed: bool,
    pod_level: tuple[tuple[str, object], ...],
    refusal: str,
) -> Resources:
    requests = []
    for (container, resource), role, request, limit, reported, restarts in fields:
        if any(each is not None and parse_amount(resource, each) is None for each in (request, limit)):
            return Resources(readable=False)
        # A template may leave the request out, and its pods then get the limit as their request.
        if amount := parse_amount(resource, limit if request is None else request):
            granted = tuple(filter(None, (parse_amount(resource, each) for each in reported)))
            slot = Slot(container, resource)
            requests.append(Request(slot, role, amount, parse_amount(resource, limit), granted, restarts))
    totals = tuple((resource, parse_amount(resource, quantity) or 0) for resource, quantity in pod_level)
    return Resources(tuple(requests), guaranteed, totals, refusal)
