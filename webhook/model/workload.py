"""Any workload, reduced to the facts that planning needs. Nothing after this knows its kind."""

from collections.abc import Mapping
from dataclasses import field

from webhook.model.conditions import Problem
from webhook.model.raw import Named
from webhook.model.record import record
from webhook.model.selector import Selector
from webhook.model.sizes import Sizes


@record
class ReplicaSet(Named):
    """One of the ReplicaSets that a Deployment divides its replicas among."""

    owner_uid: str
    owner_name: str
    number: int  # the highest is the current revision
    created: float
    replicas: int
    available: int
    desired_replicas: int  # the Deployment's replicas when it was last scaled
    max_replicas: int  # the same, with the surge


@record
class Workload(Named):
    selector: Selector
    replicas: int
    pods_reported: int = 0  # how many pods it says it has
    caught_up: bool = True  # its controller has no move left that it could make at any instant
    refusal: str = ""  # why it cannot create pods
    refused_at: float = 0.0  # when a StatefulSet last tried to

    # Which of the pods that the selector matches are its own. None: a custom kind that does not tell.
    owner_uids: frozenset[str] | None = None
    owner_prefix: str = ""  # an owner named this plus the pod's template hash is its own, though not yet seen
    hash_label: str = "pod-template-hash"  # the label that holds that hash

    template_labels: Mapping[str, str] | None = None  # None: it has no template that podgate can read
    template_requests: Sizes = field(default_factory=dict)

    # Rollouts
    revision: str = ""  # of the pods it is moving to
    unfinished: bool = False  # it says that a rollout is under way, whatever pods there are
    held: Problem | None = None  # it is told not to go on
    partition: int = 0  # pods below this index are left at their revision
    past_deadline: bool | None = None  # None: it keeps no deadline
    min_ready: int = 0
    surge: int | str | None = None  # None: it never runs two revisions side by side on purpose
    max_unavailable: int | str = 0
    rolls_only_when_all_ready: bool = False
    object_version: str = ""  # of a custom kind: its /scale may differ whenever this does
    custom: bool = False  # a custom kind: only its pods tell how its rollout is going

    # Which pods it removes: those past the last ordinal, or else by readiness and deletion cost.
    first_ordinal: int | None = None
    replica_sets: tuple[ReplicaSet, ...] = ()
    ordered: bool = False  # it makes no pod while a lower one is unready, and removes none while two are

    @property
    def has_old_replica_sets(self) -> bool:
        return any(each.name != self.revision for each in self.replica_sets)

    @property
    def replacing_pods(self) -> bool:
        """Whether it removes an old pod for each new one that it counts as available."""
        return self.has_old_replica_sets and not self.held
