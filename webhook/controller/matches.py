"""Which selectors match which pods, at a cost for each event that does not grow with the profiles."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from webhook.kube.store import Key
from webhook.model.pod import Pod
from webhook.model.selector import Selector

_Anchor = tuple[str, str, str]  # namespace, label, value
_NO_LABEL = ("", "")


class Matches:
    """Each selector is filed under one label that it requires, and tried only on pods that have it."""

    def __init__(self) -> None:
        self._filed: defaultdict[_Anchor, dict[Key, Selector]] = defaultdict(dict)
        self._anchors: dict[Key, _Anchor] = {}
        self._pods: dict[Key, set[str]] = {}
        self._shared: set[Key] = set()  # pods that several selectors may match

    def pods_of(self, profile: Key) -> Collection[str]:
        return self._pods.get(profile, ())

    def is_shared(self, pod: Pod) -> bool:
        return bool(self._shared) and pod.key in self._shared

    def profiles_of(self, pod: Pod) -> list[Key]:
        if not self._filed:  # This is so throughout the first list of the pods.
            return []
        return [
            profile
            for label, value in (*pod.labels.items(), _NO_LABEL)
            if (filed := self._filed.get((pod.namespace, label, value)))
            for profile, selector in filed.items()
            if selector.matches(pod.labels)
        ]

    def add(self, profile: Key, selector: Selector, pods: Iterable[Pod]) -> None:
        """`pods` are all those in the profile's namespace."""
        anchors = [(profile[0], *label) for label in selector.equalities().items() or [_NO_LABEL]]
        anchor = self._anchors[profile] = min(anchors, key=lambda anchor: len(self._filed.get(anchor, ())))
        self._filed[anchor][profile] = selector
        self._pods[profile] = set()
        _, label, value = anchor
        for pod in pods:
            if (not label or pod.labels.get(label) == value) and selector.matches(pod.labels):
                self._enter(pod)

    def discard(self, profile: Key) -> None:
        if anchor := self._anchors.pop(profile, None):
            del self._pods[profile], self._filed[anchor][profile]
            if not self._filed[anchor]:
                del self._filed[anchor]

    def move(self, old: Pod | None, new: Pod | None) -> list[Key]:
        """Follow a pod's change, and return the profiles that match it now or did before."""
        if old and new and old.labels == new.labels:
            return self.profiles_of(new)
        before = self.profiles_of(old) if old else []
        if old:
            self._shared.discard(old.key)
            for profile in before:
                self._pods[profile].discard(old.name)
        return before + (self._enter(new) if new else [])

    def _enter(self, pod: Pod) -> list[Key]:
        profiles = self.profiles_of(pod)
        for profile in profiles:
            self._pods[profile].add(pod.name)
        if len(profiles) > 1:
            self._shared.add(pod.key)
        return profiles
