"""A node, trimmed to what podgate reads."""

from sys import intern

from webhook.model.raw import Json, Named, conditions_of, dig, identity
from webhook.model.record import record


@record
class Node(Named):
    zone: str = ""
    ready: bool = True


def parse_node(raw: Json) -> Node:
    return Node(
        *identity(raw),
        zone=intern(dig(raw, "metadata", "labels", "topology.kubernetes.io/zone") or ""),
        ready=conditions_of(raw).get("Ready", {}).get("status") == "True",
    )
