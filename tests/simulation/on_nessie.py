"""The simulated REST catalog, showing only a table's current snapshot as Nessie does."""

import json

import httpx

from tests.servers.services import only_current_snapshot
from tests.simulation.on_rest import Rest

NEED_HISTORY = ("cherry_pick", "follow", "expire", "expire_twin", "expire_chosen_snapshots")
NEED_HISTORY += ("publish", "restore_and_append", "erase")


class Nessie(Rest):
    def _deliver(self, request):
        response = super()._deliver(request)
        if request.url.path.endswith("/config"):
            return httpx.Response(200, json={"overrides": {"nessie.is-nessie-catalog": "true"}})
        if response.status_code == 200 and "metadata" in (reply := json.loads(response.content)):
            only_current_snapshot(reply["metadata"])
            return httpx.Response(200, json=reply)
        return response
