"""podgate's finalizer does not hold up the deletion of a namespace."""

from tests.harness.app import PATIENCE


async def test_a_namespace_with_closed_pods_can_be_deleted(set_up, open_shop):
    await set_up()
    shop = await open_shop()
    await shop.app(online=1, cutoff=1)

    await shop.close()

    await shop.kubectl("wait", "--for=delete", f"namespace/{shop.name}", f"--timeout={PATIENCE:g}s")
    assert await shop.api.find(f"/api/v1/namespaces/{shop.name}") is None
