"""Pods that are alike share what is parsed from them, and no large part outlives its pod."""

import pytest

from webhook.model.pod import parse_pod


def pod_with(count):
    numbered = [f"n{number}" for number in range(count)]
    containers = [
        {
            "name": name,
            "ports": [{"name": name, "containerPort": 80}],
            "resources": {"requests": {"cpu": "1"}},
        }
        for name in numbered
    ]
    metadata = {"name": "a", "labels": dict.fromkeys(numbered, "x")}
    return parse_pod({"metadata": metadata, "spec": {"containers": containers}})


@pytest.mark.parametrize("part", ["labels", "named_ports", "resources"])
@pytest.mark.parametrize(("count", "shared"), [(3, True), (100, False)])
def test_only_a_small_part_is_kept_for_the_next_pod(part, count, shared):
    first, second = (getattr(pod_with(count), part) for _ in range(2))

    assert first == second
    assert (first is second) == shared
