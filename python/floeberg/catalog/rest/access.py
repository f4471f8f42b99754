"""Access to a loaded table: the settings, credentials and planner that come with it."""

import logging
from functools import partial

from floeberg import _native
from floeberg.catalog.config import flatten
from floeberg.catalog.names import dotted
from floeberg.catalog.rest.client import LOGIN_HINTS, NESSIE, RestClient
from floeberg.catalog.rest.session import Reply, Session
from floeberg.catalog.rest.signing import signer_of
from floeberg.catalog.state import Identifier, ScanRange, TableState
from floeberg.protocol import messages, paths, vended
from floeberg.spec.codec import decode_metadata
from floeberg.storage import Grants, open_storage
from floeberg.storage.settings import flag, storage_settings

_LOG = logging.getLogger(__name__)


class TableAccess(RestClient):
    """The part of the REST back end that turns a server's reply into a `TableState`."""

    def _fetch(self, identifier: Identifier) -> messages.LoadTableResult:
        reply = self._send("GET", paths.TABLE, identifier)
        self._check(
            reply, f"load table {dotted(identifier)!r}", {404: self._missing(identifier, "table")}
        )
        return self._parse(reply, messages.LoadTableResult)

    def _state(self, identifier: Identifier, table: messages.LoadTableResult) -> TableState:
        config = flatten(table.config or {})
        merged = self.properties | config
        planner = self._plan if merged.get("scan-planning-mode", "").lower() == "server" else None
        source = table.metadata_location or f"the reply of {self._session}"
        metadata = decode_metadata(bytes(table.metadata), source)
        if config.get("token"):
            self._table_tokens[identifier] = config["token"]
        else:
            self._table_tokens.pop(identifier, None)

        grants = vended.grants_of(config, table.storage_credentials or ())
        settings = storage_settings(self.properties | vended.without_credentials(config))
        settings["client.cache-scope"] = self._identity
        # The keys in `config` can reach further than those that the credentials endpoint gives.
        must_load = any(not prefix for prefix, _ in grants)
        renew = partial(self._grants, identifier, must_load)
        vendor = vended.VendedCredentials(grants, renew) if grants else None
        path, session = (
            self._paths.of(paths.SIGN, identifier),
            partial(self._session_for, identifier),
        )
        signer = signer_of(merged, table.remote_signing_config, path, session)
        opener = partial(open_storage, settings, vendor=vendor, signer=signer)
        return TableState(
            identifier,
            metadata,
            table.metadata_location or "",
            opener(),
            vended.with_current_credentials(settings, grants, metadata.location),
            planner=planner,
            reopen=opener if vendor or signer else None,
            has_history=not flag(merged, NESSIE),
            catalog_properties=storage_settings(self.properties),
        )

    def _plan(
        self,
        state: TableState,
        scanned: ScanRange,
        row_filter: _native.Filter,
        schema_id: int | None,
    ) -> _native.Plan:
        from floeberg.catalog.rest.planning import plan_on_server

        def send(method: str, template: str, body: messages.Message | None, plan_id: str) -> bytes:
            reply = self._send_for_table(method, template, state.identifier, body, plan_id)
            self._check(reply, f"plan a scan of {state.name!r}", {})
            return reply.body

        return plan_on_server(send, state, scanned, row_filter, schema_id)

    def _grants(self, identifier: Identifier, must_load: bool) -> Grants:
        """Fetch new storage credentials for a table."""
        if not must_load and paths.endpoint("GET", paths.CREDENTIALS) in self._endpoints:
            reply = self._send_for_table("GET", paths.CREDENTIALS, identifier)
            self._check(reply, f"renew the storage credentials of {dotted(identifier)!r}", {})
            renewed = self._parse(reply, messages.LoadCredentialsResponse)
            return vended.grants_of({}, renewed.storage_credentials)
        table = self._fetch(identifier)
        return vended.grants_of(flatten(table.config or {}), table.storage_credentials or ())

    def _send_for_table(
        self,
        method: str,
        template: str,
        identifier: Identifier,
        body: messages.Message | None = None,
        plan_id: str = "",
    ) -> Reply:
        """Send with the table's own token, if it has one. Loading the table renews that token."""
        self._check_offered(method, template)
        path, is_read = self._paths.of(template, identifier, plan_id), template != paths.TABLE
        if identifier in self._table_tokens:
            reply = self._session_for(identifier).send(method, path, body=body, is_read=is_read)
            if reply.status not in LOGIN_HINTS or reply.in_doubt:
                return reply
            _LOG.warning("the token of table %r was refused; renewing it", dotted(identifier))
            self.load(identifier)
        return self._session_for(identifier).send(method, path, body=body, is_read=is_read)

    def _session_for(self, identifier: Identifier) -> Session:
        token = self._table_tokens.get(identifier)
        return self._session.with_token(token) if token else self._session
