"""Judges who serves in Endpoints mode, by every version of a workload's EndpointSlices and pods.

Two watches do not keep in step. So the versions are noted as they come, and judged afterwards in etcd's
order. By then the audit log says who wrote each version of a slice, and whether the webhook answered.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum

from tests.drill.ledger import Allowance
from tests.drill.pods import CLOSED, FULL_CPU, cpu_of, is_gated, is_live, serves
from tests.harness.endpoints import MARKS
from tests.harness.manifests import GATE, condition, state_of


class Writer(Enum):
    PODGATE = "podgate"
    OTHER = "Kubernetes"
    UNANSWERED = "Kubernetes, after a failed call of the webhook"


@dataclass(frozen=True)
class _Version:
    number: int
    plural: str
    metadata: dict
    item: dict | None  # None once it has gone
    allowance: Allowance


class SliceJudge:
    def __init__(self):
        self._versions = defaultdict(list)  # by app
        self._last = defaultdict(int)  # the last version that each watch has streamed
        self._gaps = defaultdict(list)  # the versions between which each watch has missed some

    def note(self, plural, change, item, app, ledger):
        number, gaps = int(item["metadata"]["resourceVersion"]), self._gaps[plural]
        in_gap = bool(gaps) and gaps[-1][1] == math.inf
        # After a 410 the watch lists again. A listed item has no `kind`, and a gone one has an old version.
        if "kind" not in item or number <= self._last[plural]:
            if not in_gap:
                gaps.append([self._last[plural], math.inf])
            number = max(number, self._last[plural] + 1)
        else:
            self._last[plural] = number
            if in_gap:
                gaps[-1][1] = number
        if ledger and ledger.by_slices:
            left = None if change == "DELETED" else item
            self._versions[app].append(_Version(number, plural, item["metadata"], left, ledger.now()))

    def violations(self, writers, tally, listed_early=()):
        """`writers` has the Writer of each version of a slice. `listed_early` has versions with pod UIDs."""
        gaps = [gap for each in self._gaps.values() for gap in each]
        for versions in self._versions.values():
            service = _Service(tally, listed_early)
            for version in sorted(versions, key=lambda version: version.number):
                missed = any(start < version.number < end for start, end in gaps)
                problems = service.advance(version, writers.get(version.number), missed)
                where = f"{version.plural}/{version.metadata['name']} at version {version.number}"
                yield from (f"{problem} ({where})" for problem in problems)


class _Service:
    def __init__(self, tally, listed_early):
        self._tally, self._listed_early = tally, listed_early
        self._pods, self._slices = {}, {}  # by UID
        self._spares = set()
        self._released = set()  # podgate has opened these in a slice, and their labels have yet to follow
        self._leaked = set()  # These have been ready ever since a write that the webhook did not answer.
        self._ever_online = set()
        self._never_marked = set()  # These were listed just before they became spares, and have had no mark.

    def advance(self, version, writer, missed):
        served, exposed = self._serving(), self._ready() & self._spares
        if version.plural == "pods":
            self._put_pod(version)
        else:
            exposed -= self._put_slice(version, writer, missed)
            # A killed API server may not have logged its last writes.
            missed |= version.item is not None and writer is None
        if missed:
            self._released |= self._ready() & self._spares
            self._tally["versions missed in Endpoints mode"] += 1
            return []
        self._tally["slice versions judged"] += version.plural != "pods"
        newly_exposed = (self._ready() & self._spares) - exposed - version.allowance.meddled
        problems = [problem for uid in newly_exposed for problem in self._judge_spare(uid, version, writer)]
        return problems + list(self._judge_losses(version, served))

    def _judge_losses(self, version, served):
        serving = self._serving()
        lost = served - serving
        if version.plural != "pods":
            lost &= _marked(version.item)  # The others only follow their pods or their Service.
        elif not lost <= self._pods.keys() and version.allowance.rolling:
            return
        else:  # The slices will show this loss only with the pods that turned Ready before it.
            held = {uid for each in self._slices.values() for uid in _marked(each)}
            serving |= {uid for uid, pod in self._pods.items() if serves(pod)} - held
        for uid in lost:
            yield from version.allowance.judge_loss(uid, serving, self._tally)

    def _put_pod(self, version):
        uid, pod = version.metadata["uid"], version.item
        self._pods.pop(uid, None)
        if is_live(pod):
            self._pods[uid] = pod
            self._ever_online |= {uid} if state_of(pod) == "Online" else set()
        if not is_live(pod) or state_of(pod) not in CLOSED:
            self._spares.discard(uid)
            self._released.discard(uid)
            self._never_marked.discard(uid)
        elif condition(pod, GATE).get("status") != "False":  # A slice follows a closed gate a moment later.
            self._spares.add(uid)

    def _put_slice(self, version, writer, missed):
        """Returns the pods that the webhook had to hold in this write, even if they had leaked before."""
        before = _marked(self._slices.pop(version.metadata["uid"], None))
        if version.item is None:
            return set()
        self._slices[version.metadata["uid"]] = version.item
        self._leaked &= self._ready()
        self._never_marked -= _marked(version.item)
        if writer is Writer.UNANSWERED or writer is None or missed:
            self._leaked |= _ready_in(version.item)
        elif writer is Writer.PODGATE:
            self._leaked -= before
            self._released = (self._released | before) - _marked(version.item)
        else:
            self._leaked -= before
            return before & _ready_in(version.item)
        return set()

    def _judge_spare(self, uid, version, writer):
        pod = self._pods[uid]
        name = pod["metadata"]["name"]
        listed_first = version.plural == "pods" or (version.number, uid) in self._listed_early
        if uid in self._leaked:
            self._tally["spares that served after the webhook did not answer"] += 1
        elif listed_first and uid not in self._ever_online and not is_gated(pod):
            # No gate kept the new pod out, and podgate cannot mark it in a slice that it has yet to see.
            self._tally["new pods that were listed just before they became spares"] += 1
            self._never_marked.add(uid)
        elif uid in self._never_marked:
            self._tally["such pods that turned ready again before their first mark"] += 1
        elif uid not in self._released:
            how = f"in a write by {writer.value}" if writer else "as it is closed"
            yield f"No spare is ready: a slice shows {name} as ready {how}"
        elif version.allowance.at_rest:
            yield f"No spare is ready: podgate opened {name}, which nothing had called for"
        elif cpu_of(pod) != FULL_CPU:
            yield f"Standby: a slice shows {name} as ready with only {cpu_of(pod)} of CPU"

    def _ready(self):
        return {uid for each in self._slices.values() for uid in _ready_in(each)}

    def _serving(self):
        return {uid for uid in self._ready() if serves(self._pods.get(uid))}


def _ready_in(raw):
    endpoints = raw.get("endpoints") or ()
    return {
        e["targetRef"]["uid"] for e in endpoints if e["conditions"]["ready"] or e["conditions"]["serving"]
    }


def _marked(raw):
    return set(json.loads(raw["metadata"].get("annotations", {}).get(MARKS, "{}"))) if raw else set()
