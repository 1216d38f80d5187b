"""Asking the API server what these credentials may do."""

from webhook.kube.client import Kube
from webhook.kube.resources import ACCESS_REVIEWS, Resource


async def may(
    kube: Kube, verb: str, resource: Resource, subresource: str = "", *, namespace: str = ""
) -> bool:
    """Whether RBAC allows the verb in that namespace, or else in every namespace."""
    attributes = {
        "namespace": namespace,
        "verb": verb,
        "group": resource.group,
        "resource": resource.plural,
        "subresource": subresource,
    }
    review = await kube.send("POST", ACCESS_REVIEWS.path(), {"spec": {"resourceAttributes": attributes}})
    return bool(review["status"]["allowed"])
