"""One turn for one profile: observe, plan, carry out, report."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

from webhook.kube.queue import Requeue
from webhook.kube.store import Key
from webhook.model.conditions import Kind, Problem, Reason
from webhook.model.profile import Profile
from webhook.planning.events import Event
from webhook.planning.intentions import intentions
from webhook.planning.plan import Plan
from webhook.planning.planner import make_plan, stand_by
from webhook.planning.seen import Seen
from webhook.sidecar.executor import Executor, Outcome
from webhook.sidecar.extensions.hub import Extensions
from webhook.sidecar.refusals import Refusals
from webhook.sidecar.repeats import Repeats
from webhook.sidecar.reporter import Reported, Reporter
from webhook.sidecar.world import World

log = logging.getLogger(__name__)

_WHILE_STALE = 0.25
_REST_PER_POD = 0.00005  # lets the events of a large workload merge, so that planning stays a small share
_DRY_RUN = Problem(
    Reason.DRY_RUN, "The sidecar runs with --dry-run: it logs what it would do, and opens new pods."
)


@dataclass
class _Notes:
    """What is kept about a profile between turns. None of it is needed to carry on."""

    refusals: Refusals = field(default_factory=Refusals)
    reported: Reported = field(default_factory=Reported)
    repeats: Repeats = field(default_factory=Repeats)
    would_do: list[Event] = field(default_factory=list)


class Reconciler:
    def __init__(
        self, world: World, executor: Executor, reporter: Reporter, extensions: Extensions, *, dry_run: bool
    ) -> None:
        self._world = world
        self._executor = executor
        self._reporter = reporter
        self._extensions = extensions
        self._dry_run = dry_run
        self._notes: defaultdict[Key, _Notes] = defaultdict(_Notes)

    async def reconcile(self, profile: Profile) -> Requeue:
        notes = self._notes[profile.key]
        seen = await self._observe(profile, notes)
        plan = self._plan(replace(seen, profile=notes.reported.caught_up(seen.profile)), notes)
        self._extensions.act_on(seen, plan)
        outcome = await self._executor.carry_out(seen, plan, notes.refusals)
        report_due = await self._reporter.report(seen.profile, plan, outcome, notes.reported)
        requeue = self._requeue(seen, plan, outcome, report_due)
        return requeue if outcome.failed else _paced(requeue, profile, plan, notes.repeats)

    def forget(self, key: Key) -> None:
        self._notes.pop(key, None)
        self._extensions.forget(key)

    async def _observe(self, profile: Profile, notes: _Notes) -> Seen:
        seen = await self._world.observe(profile)
        notes.refusals.expire(seen, time.time())
        sorter, traffic = self._extensions.answers(seen.profile)
        refusals = notes.refusals
        return replace(
            seen,
            refused_flips=refusals.flips,
            refused_resizes=refusals.resizes,
            sorter=sorter,
            traffic=traffic,
        )

    def _plan(self, seen: Seen, notes: _Notes) -> Plan:
        now, profile = time.time(), seen.profile
        if not self._dry_run or profile.leaving:
            return make_plan(seen, now)
        plan = stand_by(seen, _DRY_RUN, now)
        if not plan.moves:  # else new pods are about to open, and the next turn knows better
            would_do = intentions(seen, now)
            for event in would_do:
                if event not in notes.would_do:
                    fields = {"profile": "/".join(profile.key), "reason": str(event.reason), "dryRun": True}
                    log.info("%s", event.message, extra=fields)
            notes.would_do = would_do
        return plan

    def _requeue(self, seen: Seen, plan: Plan, outcome: Outcome, report_due: float | None) -> Requeue:
        busy = bool(outcome.moved or outcome.scaled or outcome.superseded)
        ensured = plan.status.condition(Kind.ENSURED)  # if it is, a stale view holds nothing back
        delays = [
            0.0 if busy else None,
            report_due,
            None if plan.look_again is None else max(0.0, plan.look_again - time.time()) + 0.002,
            _WHILE_STALE if seen.stale and not (ensured and ensured.true) else None,
            self._world.next_search(seen.profile.key),
        ]
        return Requeue(
            after=min((delay for delay in delays if delay is not None), default=None),
            failed=outcome.failed or not self._world.will_hear_of(seen),
            rest=outcome.retry_after
            or (0.0 if busy or len(seen.pods) < 50 else _REST_PER_POD * len(seen.pods)),
        )


def _paced(requeue: Requeue, profile: Profile, plan: Plan, repeats: Repeats) -> Requeue:
    was_looping = repeats.looping
    rest = repeats.rest_after(plan, time.monotonic())
    if repeats.looping and not was_looping:
        log.warning(
            "something undoes podgate's writes; slowing down", extra={"profile": "/".join(profile.key)}
        )
    return replace(requeue, rest=rest) if rest > requeue.rest else requeue
