"""Calls to a Hive Metastore. Each has a connection of its own, so threads and forks share none."""

import getpass
import logging
import socket
import struct
import time
from contextlib import ExitStack, closing
from typing import Any
from urllib.parse import urlsplit

from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TException, TMessageType, TType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TSaslClientTransport

from floeberg.catalog.hive import wire
from floeberg.errors import CatalogError, InvalidArgumentError
from floeberg.extras import require
from floeberg.storage.settings import Settings, flag, number

_LOG = logging.getLogger(__name__)

# The exceptions of each method in the metastore's interface, in the order of their field numbers.
_RAISES = {
    "alter_database": ("Meta", "NoSuchObject"),
    "alter_table_with_environment_context": ("InvalidOperation", "Meta"),
    "check_lock": ("NoSuchTxn", "TxnAborted", "NoSuchLock"),
    "create_database": ("AlreadyExists", "InvalidObject", "Meta"),
    "create_table": ("AlreadyExists", "InvalidObject", "Meta", "NoSuchObject"),
    "drop_database": ("NoSuchObject", "InvalidOperation", "Meta"),
    "drop_table": ("NoSuchObject", "Meta"),
    "get_all_databases": ("Meta",),
    "get_all_tables": ("Meta",),
    "get_database": ("NoSuchObject", "Meta"),
    "get_table_objects_by_name_req": ("Meta", "InvalidOperation", "UnknownDB"),
    "get_table_req": ("Meta", "NoSuchObject"),
    "heartbeat": ("NoSuchLock", "NoSuchTxn", "TxnAborted"),
    "lock": ("NoSuchTxn", "TxnAborted"),
    "unlock": ("NoSuchLock", "TxnOpen"),
}
_REPEATABLE = ("get_", "check_lock", "heartbeat", "show_locks", "unlock")
_ATTEMPTS = 3
_MAX_LENGTH = 1 << 28
_BROKEN = (TException, OSError, EOFError, ValueError, RecursionError, struct.error)


class Refused(CatalogError):
    """The metastore answered with an exception."""

    def __init__(self, message: str, kind: str = "") -> None:
        super().__init__(message)
        self.kind = kind


class Unanswered(CatalogError):
    """The call may have been received, and no answer came."""


class Client:
    """Makes calls to the first metastore in the `uri` that accepts a connection."""

    def __init__(self, settings: Settings) -> None:
        self._addresses = [_address(uri) for uri in settings["uri"].split(",") if uri.strip()]
        self.timeout = number(settings, "hive.timeout", 60) or None
        self._ugi = settings["ugi"].split(":") if settings.get("ugi") else None
        self._service = None
        if flag(settings, "hive.kerberos-authentication"):
            require("puresasl", "hive-kerberos", "Kerberos")
            self._service = settings.get("hive.kerberos-service-name") or "hive"
        self.user = self._ugi[0] if self._ugi else _login()

    def __str__(self) -> str:
        return "the Hive Metastore at " + ", ".join(f"{h}:{p}" for h, p in self._addresses)

    def call(self, method: str, *arguments: wire.Value) -> wire.Struct:
        """Call a method, and return the reply, whose field 0 is the result.

        A call is retried if it was never sent, or if it got no answer and is safe to repeat.
        """
        attempt = 1
        while True:
            try:
                with closing(self._connect()) as transport:
                    return self._exchange(transport, method, arguments)
            except CatalogError as error:
                repeatable = method.startswith(_REPEATABLE) or not isinstance(error, Unanswered)
                if isinstance(error, Refused) or not repeatable or attempt == _ATTEMPTS:
                    raise
                cause = "no answer" if isinstance(error, Unanswered) else "no connection"
            seconds = 0.1 * attempt
            message = "attempt %d of %s at %s failed: %s; retrying in %.3f s"
            _LOG.warning(message, attempt, method, str(self), cause, seconds)
            time.sleep(seconds)
            attempt += 1

    def _connect(self) -> Any:
        """A transport to the first metastore that accepts one."""
        failure: Exception | None = None
        for host, port in self._addresses:
            try:
                with ExitStack() as unless_ready:
                    transport = self._open(host, port, unless_ready)
                    if self._ugi:
                        user, *groups = self._ugi
                        self._exchange(transport, "set_ugi", (wire.text(user), wire.texts(groups)))
                    unless_ready.pop_all()
                    return transport
            except Exception as error:  # Kerberos libraries have no common base class.
                failure = error
                if (host, port) != self._addresses[-1]:
                    message = "cannot connect to the Hive Metastore at %s:%d (%s); trying the next"
                    _LOG.warning(message, host, port, type(error).__name__)
        raise CatalogError(f"cannot connect to {self}: {failure}")

    def _open(self, host: str, port: int, cleanup: ExitStack) -> Any:
        # Connect here, because TSocket's own `open` logs each failure to the root handler.
        connection = socket.create_connection((host, port), min(self.timeout or 10, 10))
        cleanup.enter_context(connection).settimeout(self.timeout)
        raw = TSocket(host, port)
        raw.setHandle(connection)
        if self._service is None:
            return TBufferedTransport(raw, 1 << 16)
        transport = TSaslClientTransport(raw, host, self._service)
        transport.open()
        return transport

    def _exchange(
        self, transport: Any, method: str, arguments: tuple[wire.Value, ...]
    ) -> wire.Struct:
        protocol = TBinaryProtocol(
            transport, string_length_limit=_MAX_LENGTH, container_length_limit=_MAX_LENGTH
        )
        started = time.perf_counter()
        try:
            protocol.writeMessageBegin(method, TMessageType.CALL, 1)
            wire.write(protocol, TType.STRUCT, dict(enumerate(arguments, 1)))
            transport.flush()
            _, message_type, _ = protocol.readMessageBegin()
            reply: wire.Struct = wire.read(protocol, TType.STRUCT)
        except _BROKEN as error:
            hint = "" if self._service else " (does it need hive.kerberos-authentication?)"
            raise Unanswered(f"{self} did not answer {method}: {error}{hint}") from None
        finally:
            _LOG.debug("Hive's %s took %.1f ms", method, (time.perf_counter() - started) * 1000)
        if message_type == TMessageType.EXCEPTION:
            raise Refused(f"{self} refused {method}: {reply.text(1)}", "Application")
        for field in reply.keys() - {0}:
            kind = dict(enumerate(_RAISES.get(method, ()), 1)).get(field, "Meta")
            raise Refused(f"{self} refused {method}: {reply.struct(field).text(1) or kind}", kind)
        return reply


def _address(uri: str) -> tuple[str, int]:
    try:
        parts = urlsplit(uri.strip())
        if parts.scheme == "thrift" and parts.hostname:
            return parts.hostname, parts.port or 9083
    except ValueError:
        pass
    raise InvalidArgumentError("the uri of a Hive Metastore is spelled thrift://host:port")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user id need not have a name.
        return "floeberg"
