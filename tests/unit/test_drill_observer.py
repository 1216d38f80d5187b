"""The drill's observer allows for what podgate cannot yet know, and for nothing else."""

import itertools
import json
import subprocess
import sys

import pytest

from tests.drill import ledger as ledgers
from tests.drill.ledger import Ledger
from tests.drill.observer import Observer
from tests.drill.slices import Writer
from tests.drill.wishes import Wish
from tests.harness.endpoints import MARKS
from tests.harness.manifests import GATE, STATE


def pod(name, state="Online", *, ready=True, cpu="100m", labels=None, **metadata):
    conditions = [{"type": GATE, "status": str(state == "Online")}, {"type": "Ready", "status": str(ready)}]
    labels = {"app": "web", STATE: state, **(labels or {})}
    return {
        "kind": "Pod",
        "metadata": {"name": name, "uid": name, "resourceVersion": "1", "labels": labels, **metadata},
        "spec": {
            "readinessGates": [{"conditionType": GATE}],
            "containers": [{"resources": {"requests": {"cpu": cpu}}}],
        },
        "status": {"conditions": conditions},
    }


@pytest.fixture
def ledger(monkeypatch):
    monkeypatch.setattr(ledgers, "_IN_FLIGHT", 0)
    return Ledger(asked={3: float("inf")})


@pytest.fixture
def rules_broken_by(ledger):
    """Three pods serve, as asked. Then come these versions."""
    observer = Observer()
    observer.ledgers["web"] = ledger

    def show(*pods):
        for version in pods:
            observer.see("MODIFIED", version)
        return [violation.partition(":")[0] for violation in observer.violations]

    show(*map(pod, "abc"))
    return show


@pytest.mark.parametrize("lost", [pod("a", "Cutoff"), pod("a", deletionTimestamp="now")])
def test_a_close_or_a_removal_before_the_substitute_is_ready_is_a_violation(rules_broken_by, lost):
    assert rules_broken_by(pod("d", ready=False), lost, pod("d")) == ["Open before close"]


def test_a_lower_count_is_allowed_for_only_until_the_workload_has_settled(rules_broken_by, ledger):
    ledger.ask(2)
    ledger.ask(3)
    assert not rules_broken_by(pod("a", "Cutoff"), pod("a"))
    ledger.settled(3)
    assert rules_broken_by(pod("a", "Cutoff")) == ["Open before close"]


def test_one_harmed_pod_excuses_a_shortfall_of_one_and_no_more(rules_broken_by, ledger):
    ledger.ask(2)
    ledger.harm(pod("a"))
    assert not rules_broken_by(pod("a", ready=False), pod("b", "Cutoff"))
    assert rules_broken_by(pod("c", "Cutoff")) == ["Open before close"]


def test_the_other_rules_can_be_broken_too(rules_broken_by):
    def in_batch(number):
        return pod("e", "Cutoff", labels={"podgate.dev/change-id": "x", "podgate.dev/batch": number})

    assert rules_broken_by(
        pod("d", "Standby", cpu="10m"),
        in_batch("1"),
        in_batch("2"),
        pod("f", "Cutoff", labels={"app": "loose"}),
    ) == ["Standby", "Steps", "Fail open"]


def test_only_a_pod_that_opens_first_may_be_online_while_it_is_shrunk(rules_broken_by, ledger):
    small = pod("a", cpu="10m", annotations={"podgate.dev/full-size": '{"cpu":{"app":"100m"}}'})
    ledger.opens_first = True
    assert not rules_broken_by(small)
    ledger.opens_first = False
    assert rules_broken_by(small) == ["Standby"]


def test_a_pod_that_its_owner_scales_away_excuses_itself_alone(rules_broken_by, ledger):
    ledger.shrinking = True
    assert not rules_broken_by(pod("a", deletionTimestamp="now"))
    assert rules_broken_by(pod("b", "Cutoff")) == ["Open before close"]


def spare(name, **options):
    """In Endpoints mode it keeps its gate open."""
    return pod(name, labels={STATE: "Cutoff"}, **options)


def a_slice(writer, ready, held=""):
    endpoints = [
        {"targetRef": {"uid": uid}, "conditions": dict.fromkeys(("ready", "serving"), uid in ready)}
        for uid in {*ready, *held}
    ]
    metadata = {"name": "web", "uid": "web", "labels": {"kubernetes.io/service-name": "web"}}
    metadata["annotations"] = {MARKS: json.dumps(dict.fromkeys(held, True))}
    return {"kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints, "writer": writer}


def rules_broken_in_slices(ledger, *versions):
    """Three pods serve, as asked, and `d` is a spare. The watch of slices is far ahead of that of pods."""
    observer, numbers = Observer(), itertools.count(1)
    observer.ledgers["web"], ledger.by_slices = ledger, True
    versions = [*map(pod, "abcd"), a_slice(Writer.PODGATE, "abc", "d"), spare("d"), *versions]
    for each in versions:
        each["metadata"]["resourceVersion"] = next(numbers)
    slices = [each for each in versions if "writer" in each]
    for each in slices:
        observer.see_slice("MODIFIED", each)
    for each in versions:
        if "writer" not in each:
            observer.see("MODIFIED", each)
    writers = {each["metadata"]["resourceVersion"]: each["writer"] for each in slices}
    found = [*observer.violations, *observer.slices.violations(writers, observer.tally)]
    return [violation.partition(":")[0] for violation in found]


def test_a_spare_may_be_ready_only_after_a_write_that_the_webhook_did_not_answer(ledger):
    def after(*writes):
        return rules_broken_in_slices(ledger, *(a_slice(writer, ready, "d") for writer, ready in writes))

    leak, repair, answered = (Writer.UNANSWERED, "abcd"), (Writer.PODGATE, "abc"), (Writer.OTHER, "abcd")
    assert not after(leak, leak, repair)
    assert after(answered) == after(leak, answered) == after(leak, repair, answered) == ["No spare is ready"]


def test_a_pod_is_closed_in_its_slice_before_it_is_labelled(ledger):
    ledger.ask(2)
    assert not rules_broken_in_slices(ledger, a_slice(Writer.PODGATE, "ab", "cd"), spare("c"))
    assert rules_broken_in_slices(ledger, spare("c")) == ["No spare is ready"]


def test_only_a_new_pod_with_no_gate_may_be_labelled_before_it_is_marked(ledger):
    listed, ungated = a_slice(Writer.OTHER, "abce", "d"), spare("e")
    del ungated["spec"]["readinessGates"]
    assert not rules_broken_in_slices(ledger, listed, ungated)
    assert rules_broken_in_slices(ledger, listed, spare("e")) == ["No spare is ready"]
    assert rules_broken_in_slices(ledger, pod("e"), listed, ungated) == ["No spare is ready"]
    assert rules_broken_in_slices(ledger, ungated, listed) == ["No spare is ready"]


def test_such_a_pod_may_turn_ready_again_only_until_its_first_mark(ledger):
    ungated = spare("e")
    del ungated["spec"]["readinessGates"]

    def after(between):
        listed, again = (a_slice(Writer.OTHER, "abce", "d") for _ in range(2))
        return rules_broken_in_slices(ledger, listed, ungated, between, again)

    assert not after(a_slice(Writer.OTHER, "abc", "d"))
    assert after(a_slice(Writer.PODGATE, "abc", "de")) == ["No spare is ready"]


def test_podgate_may_open_a_spare_only_for_a_reason_and_at_its_full_size(ledger):
    small = spare("d", cpu="10m", annotations={"podgate.dev/full-size": '"100m"'})
    assert not rules_broken_in_slices(ledger, a_slice(Writer.PODGATE, "abcd"))
    assert rules_broken_in_slices(ledger, small, a_slice(Writer.PODGATE, "abcd")) == ["Standby"]
    ledger.settled(3)
    assert rules_broken_in_slices(ledger, a_slice(Writer.PODGATE, "abcd")) == ["No spare is ready"]


def test_a_ready_pod_is_no_substitute_until_a_slice_shows_it(ledger):
    assert not rules_broken_in_slices(ledger, pod("e"), a_slice(Writer.PODGATE, "abe", "cd"))
    assert rules_broken_in_slices(ledger, pod("e"), a_slice(Writer.PODGATE, "ab", "cd")) == [
        "Open before close"
    ]


@pytest.mark.parametrize(
    ("wish", "in_an_even_minute", "in_an_odd_one"),
    [
        (Wish(online=5, cutoff=1, fills="Standby", percent=25, scheduled=9), (5, 1, 3), (5, 1, 2)),
        (Wish(replicas=10, cutoff=0, fills="Cutoff", percent=25), (8, 2, 0), (8, 2, 0)),
        (Wish(replicas=3, cutoff=1, standby=2), (1, 1, 1), (1, 1, 1)),
    ],
)
def test_the_drill_expects_the_counts_that_the_docs_give(wish, in_an_even_minute, in_an_odd_one):
    for now, counts in ((179, in_an_even_minute), (180, in_an_odd_one)):
        assert tuple(wish.counts(now)[state] for state in ("Online", "Cutoff", "Standby")) == counts


def test_the_drill_loads_none_of_podgates_code():
    check = "import sys, tests.drill.run; sys.exit(bool({'webhook', 'certs'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
