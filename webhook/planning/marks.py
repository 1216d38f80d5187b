"""Which pods an EndpointSlice should hold back, for the sidecar, the commands and the webhook."""

from collections.abc import Callable, Collection, Iterable, Mapping

from webhook.model import names
from webhook.model.endpoints import EndpointSet, format_marks
from webhook.model.pod import Pod
from webhook.model.raw import Json
from webhook.planning.observed import TrafficReply


def marks_patch(
    current: EndpointSet,
    planned: Mapping[str, bool],
    pods: Callable[[str], Pod | None],
    *,
    pods_may_lag: bool = True,
    keep_held: Collection[str] = (),
    unready: Collection[str] = (),
) -> Json | None:
    """The merge patch that the object needs, if any. `planned` says by UID whether a plan wants a pod on.

    A pod that no plan covers is never newly held. It stays held only while it is labelled so, or while its
    gate is closed and it is still Ready, as just after a change to ReadinessGate mode. `keep_held` has the
    pods that are gone, whose addresses must get no traffic, and the spares that `pods` has yet to show. The
    plan saw the `unready` pods get no traffic, so if one does by now, the next plan decides about it.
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
        if uid in unready and uid not in before and current.members[uid].gets_traffic:
            return uid in known and known[uid].closed_in_endpoints and not planned[uid]
        if uid in planned:
            return not planned[uid]
        return pod is not None and (pod.closed_in_endpoints or (pod.ready and not pod.gates_open))

    closed = set(filter(is_closed, current.members))
    counted_on = [
        uid
        for uid, pod in known.items()
        if uid not in closed and (pod.ready or (uid in planned and uid not in unready))
    ]
    substitutes = _leaked_substitutes(current, counted_on, (known[uid] for uid in closed & known.keys()))
    items, marks = current.remarked(closed, lambda uid: uid not in known or known[uid].ready, substitutes)
    # An empty list tells the webhook that these pods are open, until their labels say so too.
    labels_lag = current.marks is not None and any(pod.closed_in_endpoints for pod in known.values())
    kept = marks if marks or labels_lag else None
    if kept == current.marks and all(map(current.holds, closed - substitutes)):
        return None
    annotations = {names.CLOSED_ENDPOINTS: None if kept is None else format_marks(kept)}
    metadata = {"resourceVersion": str(current.version), "annotations": annotations}
    return {"metadata": metadata, current.key_of_items: items}


def _leaked_substitutes(current: EndpointSet, counted_on: Iterable[str], closed: Iterable[Pod]) -> set[str]:
    """A repair opens before it closes too: one leaked spare serves on for each pod that should and does not.

    The wait is short. Either Kubernetes has yet to show that pod as ready, or the next plan replaces it.
    """
    marks, members = current.marks or {}, current.members
    missing = sum(uid not in marks and not members[uid].gets_traffic for uid in counted_on)
    spares = (pod.uid for pod in closed if pod.closed_reason is names.ClosedReason.CUTOFF)
    return set(sorted(uid for uid in spares if uid in marks and members[uid].gets_traffic)[:missing])


def without_traffic(pods: Iterable[Pod], reply: TrafficReply) -> set[str]:
    """Of those that are not yet spares. A pod that has failed has traffic until its slices follow."""
    in_slices = (reply.on or frozenset()) - reply.unready
    unready = (pod for pod in pods if not (pod.ready or pod.closed_in_endpoints))
    return {pod.uid for pod in unready if not (pod.open and pod.uid in in_slices)}


def closed_among_new(
    new: Collection[str], labelled: Collection[str], others: Iterable[EndpointSet]
) -> set[str]:
    """Of the pods that are new to a slice. A pod is opened in its other slices before it loses its label."""
    opened = {
        uid for each in others if each.marks is not None for uid in each.members if uid not in each.marks
    }
    return {uid for uid in new if uid in labelled and uid not in opened}
