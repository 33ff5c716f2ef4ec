"""Writing scenarios. A change is durable, and shows in this worker, on return."""

from whyrec.app.replica import Replica
from whyrec.errors import UnknownScenarioError
from whyrec.lists.rules import check_scenario
from whyrec.live.state import scenario_change
from whyrec.queries.answers import Json
from whyrec.scenario import Scenario


async def put_scenario(replica: Replica, name: str, scenario: Scenario | None) -> Json:
    """Create or replace a scenario, or with None delete it. A bad rule changes nothing."""
    store_client = replica.store_client
    if lookup := await store_client.look(None):
        await replica.catch_up(lookup.changed)
    before = replica.snapshot.scenarios.get(name)
    if scenario is not None:
        check_scenario(replica.snapshot.catalogue, scenario)
    elif before is None:
        raise UnknownScenarioError(f"There is no scenario {name!r}.")
    change = scenario_change(name, scenario)
    await replica.catch_up(await store_client.write(lambda: store_client.log.store.change(change)))
    return {"name": name, **(scenario or before or Scenario()).model_dump(mode="json")}
