"""When a status is written: after the traffic has moved, unless the next plan depends on it."""

from dataclasses import replace

import pytest

from tests.unit.planning.histories import STEPS, Setup
from tests.unit.planning.workloads import Deployment
from webhook.model.conditions import Problem, Reason
from webhook.planning.status import must_be_remembered
from webhook.sidecar.executor import Outcome
from webhook.sidecar.recorder import TRAFFIC_FIRST
from webhook.sidecar.reporter import Reported


def after_asking(**spec):
    web = Setup(Deployment(), online=2, cutoff=2).start()
    web.ask(onlineReplicas=3, cutoffReplicas=1, **spec)
    return web.seen().profile, web.plan()


@pytest.mark.parametrize(
    ("spec", "must"),
    [({}, False), ({"allowedScalingDirection": "Up"}, True), ({"behavior": {"steps": STEPS}}, True)],
)
def test_a_new_count_must_be_remembered_only_if_the_next_is_compared_with_it(spec, must):
    profile, plan = after_asking(**spec)

    assert must_be_remembered(profile, plan.status) is must


def test_the_first_count_must_be_remembered():
    profile, plan = after_asking()
    status = replace(profile.status, memory=replace(profile.status.memory, accepted_online=None))

    assert must_be_remembered(replace(profile, status=status), plan.status)


def test_a_status_waits_for_the_first_flip_and_not_for_those_that_follow():
    (profile, plan), reported = after_asking(), Reported()
    flipped = Outcome(moved=list(plan.moves))

    waits = [reported.put_off(profile, plan.status, flipped, share * TRAFFIC_FIRST) for share in (0, 0.5, 1)]

    assert waits == [TRAFFIC_FIRST, TRAFFIC_FIRST / 2, 0]


def test_a_failure_is_reported_at_once():
    profile, plan = after_asking()
    failed = Outcome(moved=list(plan.moves), problem=Problem(Reason.WRITE_FAILED, "refused"))

    assert Reported().put_off(profile, plan.status, failed, 0) == 0
