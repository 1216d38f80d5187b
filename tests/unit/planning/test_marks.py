"""The marks in EndpointSlices and Endpoints. Later releases must keep reading the annotation."""

from unittest.mock import Mock

import pytest

from tests.unit.planning.cluster import merged
from webhook.controller.endpoints import _selected
from webhook.model.endpoints import parse_endpoint_set
from webhook.model.full_size import FullSize
from webhook.model.names import ClosedReason, State
from webhook.model.pod import Pod
from webhook.model.selector import Selector
from webhook.model.sizes import Request, Resources, Role, Slot
from webhook.planning.marks import closed_among_new, deferred_pods, marks_patch
from webhook.planning.observed import TrafficReply

MARKS = "podgate.dev/closed-endpoints"
SERVING, HELD = {"ready": True, "serving": True}, {"ready": False, "serving": False}


def a_slice(marks=None, **conditions):
    labels = {"endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io"}
    endpoints = [
        {"addresses": [name], "conditions": each, "targetRef": {"kind": "Pod", "name": name, "uid": name}}
        for name, each in conditions.items()
    ]
    metadata = {"name": "web-x", "labels": labels, "annotations": {} if marks is None else {MARKS: marks}}
    return {"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints}


def pods(ready=True, **labels):
    return lambda name: Pod("shop", name, name, 1, labels, State.ONLINE, ready=ready)


def patched(raw, planned, known, **options):
    patch = marks_patch(parse_endpoint_set(raw), planned, known, **options) or {"metadata": {}}
    patch["metadata"].pop("resourceVersion", None)
    return merged(raw, patch)


def test_a_mark_is_undone_exactly():
    original = a_slice(a=SERVING, b=SERVING, c=HELD)

    marked = patched(original, {"a": True, "b": False, "c": False}, pods())

    assert marked == a_slice('{"b":true,"c":false}', a=SERVING, b=HELD, c=HELD)
    assert marks_patch(parse_endpoint_set(marked), {"a": True, "b": False, "c": False}, pods()) is None
    assert patched(marked, {}, pods()) == original


def test_a_pod_that_has_begun_to_serve_since_the_plan_is_left_for_the_next_plan():
    original, planned = a_slice(a=SERVING, b=HELD), {"a": False, "b": False}

    assert patched(original, planned, pods(), deferred=planned) == a_slice('{"b":false}', a=SERVING, b=HELD)
    labelled = pods(**{"podgate.dev/endpoints": "closed"})
    assert patched(original, planned, labelled, deferred=planned) == a_slice(
        '{"a":true,"b":false}', a=HELD, b=HELD
    )


def test_a_failed_pod_has_traffic_until_its_slices_follow():
    failed = [pods(ready=False)(name) for name in ("shown", "followed", "unlisted")]
    reply = TrafficReply(on=frozenset(["shown", "followed"]), unready=frozenset(["followed"]))

    assert deferred_pods(failed, reply, on=()) == {"followed", "unlisted"}


def test_the_older_endpoints_have_their_addresses_moved_and_moved_back():
    a, b = ({"ip": name, "targetRef": {"kind": "Pod", "name": name, "uid": name}} for name in "ab")
    original = {
        "metadata": {"name": "web", "annotations": {}},
        "subsets": [{"addresses": [b, a], "ports": [80]}],
    }

    marked = patched(original, {"b": False}, pods())

    assert marked["subsets"] == [{"addresses": [a], "notReadyAddresses": [b], "ports": [80]}]
    assert patched(marked, {}, pods()) == original


@pytest.mark.parametrize("marks", ['{"a":true}', "{", "[1]"])
def test_a_leak_or_a_spoiled_annotation_is_repaired(marks):
    assert patched(a_slice(marks, a=SERVING), {"a": False}, pods()) == a_slice('{"a":true}', a=HELD)


def spare(name, **fields):
    labels = {"podgate.dev/endpoints": "closed"}
    return Pod("shop", name, name, 1, labels, State.CUTOFF, recorded_reason=ClosedReason.CUTOFF, **fields)


def still_serving(reply, marks='{"b":true,"c":true}', a_is_ready=True, **spares):
    """A write has let in the spares `b` and `c`, and dropped `a`. `reply` is what the last plan saw."""
    known = {"a": pods(ready=a_is_ready)("a")} | {name: spare(name, ready=True, **spares) for name in "bc"}
    planned = {"a": True, "b": False, "c": False} if reply else {}
    deferred = deferred_pods(list(known.values()), reply, on={"a"}) if reply else ()

    repaired = parse_endpoint_set(
        patched(a_slice(marks, b=SERVING, c=SERVING), planned, known.get, deferred=deferred)
    )

    assert repaired.marks == {"b": True, "c": True}
    assert marks_patch(repaired, planned, known.get, deferred=deferred) is None
    return {uid for uid, member in repaired.members.items() if member.gets_traffic}


BEFORE_THE_LEAK = TrafficReply(frozenset("a"), off=frozenset("bc"), unready=frozenset("bc"))


def test_leaked_spares_serve_on_until_a_plan_has_seen_them():
    assert still_serving(None) == still_serving(BEFORE_THE_LEAK) == {"b", "c"}
    assert still_serving(BEFORE_THE_LEAK, marks=None) == {"b", "c"}
    assert still_serving(TrafficReply(frozenset("abc"))) == set()


@pytest.mark.parametrize("how", ["unready", "unlisted"])
def test_one_leaked_spare_serves_on_for_each_ready_pod_that_the_slices_have_yet_to_show(how):
    reply = TrafficReply(frozenset("abc"), **{how: frozenset("a")})

    assert still_serving(reply) == {"b"}
    assert still_serving(reply, a_is_ready=False) == set()


def test_a_leak_in_one_slice_is_ended_though_another_holds_the_spare():
    assert (
        still_serving(TrafficReply(frozenset("abc"), off=frozenset("bc"), unready=frozenset("bc"))) == set()
    )


CPU = Slot("app")
SHRUNK = {
    "resources": Resources((Request(CPU, Role.APP, 10),)),
    "full_size": FullSize({CPU: 100}, {CPU: frozenset([10])}),
}


@pytest.mark.parametrize("unfit", [{"cordoned": True}, {"active": False}, SHRUNK])
def test_a_leak_of_a_spare_that_must_get_no_traffic_is_ended_at_once(unfit):
    assert still_serving(BEFORE_THE_LEAK, **unfit) == set()


def test_a_pod_that_seems_unready_is_left_for_kubernetes_to_judge_in_a_slice():
    marked = a_slice('{"a":true}', a=HELD | {"terminating": False})

    assert patched(marked, {"a": True}, pods(ready=False)) == a_slice(a=HELD)


def test_a_pod_that_seems_unready_is_neither_marked_ready_nor_forgotten_in_the_older_endpoints():
    subsets = [{"notReadyAddresses": [{"ip": "a", "targetRef": {"kind": "Pod", "name": "a", "uid": "a"}}]}]
    marked = {"metadata": {"name": "web", "annotations": {MARKS: '{"a":true}'}}, "subsets": subsets}

    assert patched(marked, {"a": True}, pods(ready=False)) == marked
    released = patched(marked, {}, pods(ready=False), pods_may_lag=False)
    assert released == {"metadata": {"name": "web", "annotations": {}}, "subsets": subsets}


def test_a_spare_that_has_been_deleted_is_not_marked_ready():
    marked = a_slice('{"a":true}', a=HELD)

    assert patched(marked, {}, lambda name: None, keep_held={"a"}) == marked
    assert patched(marked, {}, lambda name: None) == a_slice(a=SERVING)


def test_a_new_slice_does_not_hold_a_pod_that_is_open_though_its_label_has_yet_to_follow():
    labelled = pods(**{"podgate.dev/endpoints": "closed"})
    opened = patched(a_slice('{"a":true}', a=HELD), {"a": True}, labelled)

    assert opened == a_slice("{}", a=SERVING)
    assert closed_among_new(["a", "b", "c"], {"a", "b"}, [parse_endpoint_set(opened)]) == {"b"}


def test_a_slice_that_somebody_else_manages_is_left_alone():
    foreign = merged(
        a_slice(a=SERVING), {"metadata": {"labels": {"endpointslice.kubernetes.io/managed-by": "x"}}}
    )

    assert parse_endpoint_set(foreign) is None


def test_a_pod_awaits_a_slice_also_if_a_service_selects_that_pod_alone():
    members = [Mock(uid=name, labels={"app": "db", "pod-name": name}) for name in "abc"]
    services = [Mock(selector=Selector().where("pod-name", name)) for name in "ab"]

    assert _selected(members, services) == {"a", "b"}
