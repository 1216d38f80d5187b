"""The events that only confirm a flip. A large change causes hundreds, so they share a plan."""

from dataclasses import replace

from webhook.model.pod import Pod
from webhook.model.workload import ReplicaSet

_SECONDS_PER_POD = 0.0004  # A plan's cost grows with the pods too, so its share of the time stays the same.
_LONGEST = 1.0


def seconds_to_wait_for_more(pods: int) -> float:
    return min(_LONGEST, _SECONDS_PER_POD * pods)


def pod_confirms(old: Pod | None, new: Pod | None) -> bool:
    """Whether Ready has come to agree with podgate's gate, and nothing else has changed."""
    if old is None or new is None or old.ready == new.ready or new.ready != new.gates_open:
        return False
    return replace(old, ready=new.ready, ready_changed=new.ready_changed) == new


def replica_set_confirms(old: ReplicaSet | None, new: ReplicaSet | None) -> bool:
    """Whether only its count of available pods has changed. A pod that fails has an event of its own."""
    return old is not None and new is not None and replace(old, available=new.available) == new
