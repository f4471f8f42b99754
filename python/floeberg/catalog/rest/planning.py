"""Asks a REST catalog to plan a scan, and gathers the pages of its answer."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from floeberg import _native
from floeberg.catalog.state import ScanRange, TableState
from floeberg.errors import CatalogError, FloebergError
from floeberg.filters import from_steps
from floeberg.protocol import paths
from floeberg.protocol.messages import FetchScanTasksRequest, Message, PlanTableScanRequest
from floeberg.protocol.predicates import predicate_of

Send = Callable[[str, str, Message | None, str], bytes]
"""Takes a method, a template for the table's path, a body and a plan's id. Returns the reply."""

_LONGEST_WAIT_SECONDS = 300
# The core's JSON parser may round the last digit of a float, so it is given the text.
_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=str)


def plan_on_server(
    send: Send,
    state: TableState,
    scanned: ScanRange,
    row_filter: _native.Filter,
    schema_id: int | None,
) -> _native.Plan:
    """The filter is applied to the rows in full, so the catalog's residuals are not needed."""
    metadata = state.metadata
    schema = (schema_id is not None and metadata.schema_by_id(schema_id)) or metadata.schema()
    request = PlanTableScanRequest()
    # Names are safe to send only in a snapshot's schema, since the current one may have changed.
    if isinstance(scanned, int):
        request.snapshot_id, request.use_snapshot_schema = scanned, True
        written_in = metadata.require_snapshot(scanned).schema_id
        if written_in is not None and (theirs := metadata.schema_by_id(written_in)):
            request.filter = predicate_of(from_steps(row_filter.steps()), schema, theirs)
    else:
        request.start_snapshot_id, request.end_snapshot_id = scanned

    def ask(method: str, template: str, body: Message | None, plan_id: str = "") -> dict[str, Any]:
        try:
            return _DECODER.decode(send(method, template, body, plan_id))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise CatalogError(
                f"the catalog's plan of {state.name!r} is not valid: {error}"
            ) from None

    first = ask("POST", paths.PLAN, request)
    plan_id, waited = str(first.get("plan-id")), 0.0
    while first.get("status") == "submitted" and waited < _LONGEST_WAIT_SECONDS:
        time.sleep(seconds := min(max(waited / 2, 0.05), 5))
        waited += seconds
        first = ask("GET", paths.PLAN_BY_ID, None, plan_id)
    if (status := first.get("status")) == "submitted":
        with suppress(FloebergError):
            send("DELETE", paths.PLAN_BY_ID, None, plan_id)
        status = f"not finished after {_LONGEST_WAIT_SECONDS} s"
    if status != "completed":
        why = f": {first['error']!r:.300}" if "error" in first else ""
        raise CatalogError(f"the catalog's plan of {state.name!r} is {status!r:.80}{why}")

    pages, pending, seen = [msgspec.json.encode(first)], [*(first.get("plan-tasks") or ())], set()
    while pending:
        if (token := str(pending.pop(0))) in seen:
            raise CatalogError(f"the catalog's plan of {state.name!r} has a page twice")
        seen.add(token)
        page = ask("POST", paths.TASKS, FetchScanTasksRequest(token))
        pages.append(msgspec.json.encode(page))
        pending += page.get("plan-tasks") or ()
    return state.files.served_plan(b"[%b]" % b",".join(pages), row_filter, schema_id)
