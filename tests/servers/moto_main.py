"""Runs moto on loopback, at the port given.

moto ignores the `VersionId` of Glue's UpdateTable. The check that AWS documents is added here,
and one thread serves all requests, so that the check and the update are one step.
"""

import sys

from moto.glue.exceptions import GlueClientError
from moto.glue.responses import GlueResponse
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

unchecked_update = GlueResponse.update_table


def checked_update(self):
    name = self._get_param("TableInput")["Name"]
    table = self.glue_backend.get_table(self._get_param("DatabaseName"), name)
    if self._get_param("VersionId") not in (None, table.as_dict()["VersionId"]):
        raise GlueClientError("ConcurrentModificationException", "the table has been updated")
    return unchecked_update(self)


if __name__ == "__main__":
    GlueResponse.update_table = checked_update
    run_simple("127.0.0.1", int(sys.argv[1]), DomainDispatcherApplication(create_backend_app))
