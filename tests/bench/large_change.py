"""Whether the sidecar's CPU for each pod grows with the size of a change, and whether it starves others."""

from collections import defaultdict

from tests.bench import Samples, fleet, neighbours
from tests.bench.fleet import ask_for, until_settled
from tests.bench.stage import Stage
from tests.bench.usage import cpu_seconds


async def measure(stage: Stage) -> Samples:
    """From the profile's write until it is Ensured, so with all the events that the change causes."""
    samples, sizes = defaultdict(list), {"batch": stage.sizes.batch, "large": stage.sizes.large_batch}
    apps = {name: await fleet.with_spares(stage, name, spares) for name, spares in sizes.items()}
    await neighbours.prepare(stage, apps["large"])
    written = len(stage.cluster.audit())
    async with stage.sidecar() as sidecar:
        for online in (False, True):
            for name, spares in sizes.items():
                before = cpu_seconds(sidecar.process.pid)
                await ask_for(apps[name], spares, online)
                await until_settled(stage, apps[name], 1 + spares if online else 1)
                await apps[name].until_condition("Ensured", status="True")
                samples[f"change.{name}"].append((cpu_seconds(sidecar.process.pid) - before) / spares)
        waits = await neighbours.during_changes(stage, apps["large"], sizes["large"], rounds=1)
    samples["large.renewal"] = [stage.longest_between_renewals(written)]
    return samples | {f"large.{what}": seconds for what, seconds in waits.items()}
