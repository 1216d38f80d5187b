"""Reading the fields that every Kubernetes object shares."""

from dataclasses import field
from datetime import UTC, datetime
from sys import intern
from typing import Any

from webhook.model.record import record

Json = dict[str, Any]


@record
class Named:
    """A Kubernetes object. Two versions that differ in nothing podgate reads are equal."""

    namespace: str
    name: str
    uid: str
    version: int = field(compare=False)

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.name


def identity(raw: Json) -> tuple[str, str, str, int]:
    """The fields of `Named`."""
    meta = raw["metadata"]
    version = meta.get("resourceVersion", "")
    return (
        intern(meta.get("namespace", "")),
        meta["name"],
        meta.get("uid", ""),
        int(version) if version.isdecimal() else 0,
    )


def dig(raw: object, *path: str) -> Any:
    """The value at a path, or None wherever the object has another shape."""
    for key in path:
        if not isinstance(raw, dict):
            return None
        raw = raw.get(key)
    return raw


def controller_of(raw: Json) -> Json:
    """The controlling owner reference, or an empty one."""
    return next((ref for ref in raw["metadata"].get("ownerReferences") or () if ref.get("controller")), {})


def conditions_of(raw: Json) -> dict[str, Json]:
    return {condition.get("type"): condition for condition in dig(raw, "status", "conditions") or ()}


def whole_number(text: object, default: int = 0) -> int:
    """For labels and annotations, where anything may have been typed."""
    try:
        return int(text) if isinstance(text, str) and len(text) < 12 else default
    except ValueError:
        return default


def parse_time(text: object) -> float:
    """Seconds since the epoch. A missing or malformed time is long ago."""
    try:
        return datetime.fromisoformat(text).timestamp() if isinstance(text, str) else 0.0
    except (ValueError, OverflowError, OSError):
        return 0.0


def format_time(seconds: float, timespec: str = "milliseconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=timespec).replace("+00:00", "Z")


def share(amount: int | str, total: int, *, round_up: bool) -> int:
    """Resolve a count or a percentage, such as `25%`, of a total."""
    if isinstance(amount, int):
        return amount
    hundredths = whole_number(amount.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
