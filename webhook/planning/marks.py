"""Which pods an EndpointSlice should hold back, for the sidecar, the commands and the webhook."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from webhook.model import names
from webhook.model.endpoints import EndpointSet, format_marks
from webhook.model.pod import Phase, Pod
from webhook.model.raw import Json
from webhook.planning.observed import TrafficReply


def marks_patch(
    current: EndpointSet,
    planned: Mapping[str, bool],
    pods: Callable[[str], Pod | None],
    *,
    pods_may_lag: bool = True,
    keep_held: Collection[str] = (),
    deferred: Collection[str] = (),
) -> Json | None:
    """The merge patch that the object needs, if any. `planned` says by UID whether a plan wants a pod on.

    A pod that no plan covers is never newly held. It stays held only while it is labelled so, or while its
    gate is closed and it is still Ready, as just after a change to ReadinessGate mode. `keep_held` has the
    pods that are gone, whose addresses must get no traffic, and the spares that `pods` has yet to show. If
    one of the `deferred` pods gets traffic, the next plan decides about it.
    """
    known = {uid: pod for uid, each in current.members.items() if (pod := pods(each.pod)) and pod.uid == uid}
    before = current.marks or {}

    def is_closed(uid: str) -> bool:
        if uid in keep_held:
            return True
        pod = known.get(uid) if uid in before else None
        in_doubt = pod and pods_may_lag and before[uid] and current.holds(uid) and not pod.ready
        if in_doubt and not current.is_slice:
            # The pod may be Ready after all, and nothing makes Kubernetes look at an Endpoints object again.
            return True
        if uid in deferred and uid not in before and current.members[uid].gets_traffic:
            return uid in known and known[uid].closed_in_endpoints and not planned[uid]
        if uid in planned:
            return not planned[uid]
        return pod is not None and (pod.closed_in_endpoints or (pod.ready and not pod.gates_open))

    closed = set(filter(is_closed, current.members))
    # A leaked spare may be all that serves, so it takes a plan to end the leak.
    leaked = (uid for uid in closed & known.keys() if current.members[uid].gets_traffic)
    left_serving = {
        uid for uid in leaked if _is_fit_spare(known[uid]) and (uid in deferred or uid not in planned)
    }
    items, marks = current.remarked(closed, lambda uid: uid not in known or known[uid].ready, left_serving)
    # An empty list tells the webhook that these pods are open, until their labels say so too.
    labels_lag = current.marks is not None and any(pod.closed_in_endpoints for pod in known.values())
    kept = marks if marks or labels_lag else None
    if kept == current.marks and all(map(current.holds, closed - left_serving)):
        return None
    annotations = {names.CLOSED_ENDPOINTS: None if kept is None else format_marks(kept)}
    metadata = {"resourceVersion": str(current.version), "annotations": annotations}
    return {"metadata": metadata, current.key_of_items: items}


def deferred_pods(pods: Sequence[Pod], reply: TrafficReply, on: Collection[str]) -> set[str]:
    """The pods whose traffic this plan does not judge, so that the repairs which follow it take none away.

    Those are the pods that it saw get no traffic, and one leaked spare for each Ready pod that it wants on
    and that the slices have yet to show. A pod that has failed has traffic until its slices follow.
    """
    unheld = reply.on or frozenset()
    in_slices, not_shown = unheld - reply.unready, reply.unready | reply.unlisted
    unready = (pod for pod in pods if not (pod.ready or pod.closed_in_endpoints))
    spares = {pod.uid for pod in pods if pod.uid not in on and _is_fit_spare(pod)}
    awaited = sum(pod.ready and pod.uid in on and pod.uid in not_shown for pod in pods)
    return (
        {pod.uid for pod in unready if not (pod.open and pod.uid in in_slices)}
        | (spares - unheld)
        | set(sorted(spares & unheld)[:awaited])
    )


def _is_fit_spare(pod: Pod) -> bool:
    """Traffic does it no harm: it is at its full size, awake, and not cordoned."""
    return pod.closed_in_endpoints and pod.phase is Phase.CLOSED and not pod.cordoned


def closed_among_new(
    new: Collection[str], labelled: Collection[str], others: Iterable[EndpointSet]
) -> set[str]:
    """Of the pods that are new to a slice. A pod is opened in its other slices before it loses its label."""
    opened = {
        uid for each in others if each.marks is not None for uid in each.members if uid not in each.marks
    }
    return {uid for uid in new if uid in labelled and uid not in opened}
