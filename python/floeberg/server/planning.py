"""The handlers that plan scans.

A plan is finished before its first page is sent. The token of a later page holds the whole request,
pinned to one snapshot and one schema. So any copy of the server can plan again and go on from
there, and the copy that made the plan usually still has it.
"""

import base64
from dataclasses import replace

import msgspec

from floeberg import _native
from floeberg.catalog.state import TableState
from floeberg.errors import NoSuchSnapshotError
from floeberg.filters import all_of, to_steps
from floeberg.protocol.expressions import Conjunct, conjuncts_of
from floeberg.protocol.messages import FetchScanTasksRequest, Message, PlanTableScanRequest
from floeberg.scan.incremental import AppendScanDescription
from floeberg.scan.time_travel import choose
from floeberg.server.call import Call, Reply, parse, present
from floeberg.server.refusals import Refusal, bad_request
from floeberg.server.tables import table_exists

PAGE_BYTES = 2**20
_OPEN_PLANS = 4
"""A plan keeps its manifests in memory, even if the cache has dropped them."""
_LONGEST_PLAN_ID = 2000
"""A plan's id goes into URLs. A plan with a longer token cannot be fetched by its id."""


class _Token(Message):
    request: PlanTableScanRequest
    table_uuid: str | None
    schema_id: int
    start: int = 0
    total: int | None = None

    def __str__(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode(self)).decode().rstrip("=")


def plan_scan(call: Call) -> Reply:
    request = call.parse(PlanTableScanRequest) if call.body else PlanTableScanRequest()
    state = call.service.tables.load(call.name).confined
    if request.start_snapshot_id is not None or request.end_snapshot_id is not None:
        if request.end_snapshot_id is None or request.snapshot_id is not None:
            raise bad_request("an incremental scan takes end-snapshot-id, and no snapshot-id")
        schema_id = None
    else:
        snapshot, schema_id = choose(state, request.snapshot_id, None, None)
        request.snapshot_id = snapshot.snapshot_id if snapshot else None
    if schema_id is None or not request.use_snapshot_schema:
        schema_id = state.metadata.current_schema_id
    token = _Token(request, state.metadata.table_uuid, schema_id)
    plan_id = text if len(text := str(token)) <= _LONGEST_PLAN_ID else "unavailable"
    return Reply.of({"status": "completed", "plan-id": plan_id, **_page(call, state, token)})


def fetch_plan(call: Call) -> Reply:
    page = _resumed(call, call.path["plan"], "NoSuchPlanIdException")
    return Reply.of({"status": "completed", **page})


def fetch_tasks(call: Call) -> Reply:
    token = call.parse(FetchScanTasksRequest).plan_task
    return Reply.of(_resumed(call, token, "NoSuchPlanTaskException"))


def cancel_plan(call: Call) -> Reply:
    """No work goes on between requests, so there is none to stop."""
    return table_exists(call)


def _resumed(call: Call, text: str, error_type: str) -> dict[str, object]:
    state = call.service.tables.load(call.name).confined
    try:
        token = parse(base64.urlsafe_b64decode(f"{text}=="), _Token)
    except (ValueError, Refusal):
        raise Refusal(404, error_type, "this server has made no such plan") from None
    try:
        if token.table_uuid != state.metadata.table_uuid or not 0 <= token.start < 2**63:
            raise NoSuchSnapshotError("it is another table's")
        return _page(call, state, token)
    except NoSuchSnapshotError as error:
        raise Refusal(404, error_type, f"the plan is no longer valid: {error}") from None


def _page(call: Call, state: TableState, token: _Token) -> dict[str, object]:
    request, service = token.request, call.service
    if (schema := state.metadata.schema_by_id(token.schema_id)) is None:
        raise NoSuchSnapshotError("its schema has been removed")
    exactly = request.case_sensitive
    conjuncts = [*conjuncts_of(request.filter, schema, case_sensitive=exactly)]
    statistics = [schema.find_field(name, exactly).field_id for name in request.stats_fields or ()]
    # The name is part of the key, because a client can give its own table another one's UUID.
    key = msgspec.json.encode([call.name, token.table_uuid, token.schema_id, request])
    known = service.open_plans.pop(key, None) if token.start else None
    plan = known or _plan(state, token, conjuncts)
    if token.total not in (None, len(plan)):
        raise NoSuchSnapshotError("its snapshot now has other files")
    residuals = [(msgspec.json.encode(each.expression), each.columns) for each in conjuncts]
    tasks, deletes, rest = plan.serve(token.start, PAGE_BYTES, residuals, statistics)
    following = None
    if rest < len(plan):
        service.open_plans[key] = plan
        for oldest in [*service.open_plans][:-_OPEN_PLANS]:
            service.open_plans.pop(oldest, None)
        following = [str(msgspec.structs.replace(token, start=rest, total=len(plan)))]
    return present(
        delete_files=msgspec.Raw(deletes), file_scan_tasks=msgspec.Raw(tasks), plan_tasks=following
    )


def _plan(state: TableState, token: _Token, conjuncts: list[Conjunct]) -> _native.Plan:
    request, row_filter = token.request, all_of(each.row_filter for each in conjuncts)
    if request.end_snapshot_id is not None:
        pinned = msgspec.structs.replace(state.metadata, current_schema_id=token.schema_id)
        appends = AppendScanDescription(
            replace(state, metadata=pinned),
            row_filter,
            case_sensitive=True,
            snapshot_id=request.end_snapshot_id,
            start=request.start_snapshot_id,
        )
        return appends.plan
    snapshot_id = request.snapshot_id
    snapshot = None if snapshot_id is None else state.metadata.require_snapshot(snapshot_id)
    bound = state.files.filter(to_steps(row_filter), token.schema_id, case_sensitive=True)
    return state.plan(snapshot, bound, token.schema_id)
