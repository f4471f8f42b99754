"""The access file, which names the clients, and says what each may do in which namespaces.

A secret is 256 random bits, so a plain SHA-256 hides it as well as a slow password hash would. A
client's bearer token is its secret. So all copies of the server accept it without sharing a key,
and it stops working as soon as the file no longer has it.
"""

import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml

from floeberg.catalog.names import dotted, namespace_of
from floeberg.catalog.state import Identifier
from floeberg.errors import InvalidArgumentError
from floeberg.server.refusals import Refusal, forbidden

_LOG = logging.getLogger(__name__)
_EVERYWHERE = "*"


class Level(IntEnum):
    """Each level includes those before it."""

    NONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3


@dataclass(frozen=True)
class Client:
    """A grant on a namespace holds in those below it too. The root, `()`, is above all."""

    name: str
    grants: Mapping[Identifier, Level]
    is_read_only: bool = False

    def may(self, level: Level, namespace: Identifier) -> bool:
        if self.is_read_only and level > Level.READ:
            return False
        above = (namespace[:depth] for depth in range(len(namespace) + 1))
        return any(self.grants.get(each, Level.NONE) >= level for each in above)

    def sees(self, namespace: Identifier) -> bool:
        """Whether the client may read the namespace, or one below it."""
        below = (each[: len(namespace)] == namespace for each in self.grants)
        return self.may(Level.READ, namespace) or any(below)

    def require(self, level: Level, namespace: Identifier, purpose: str = "this") -> None:
        if self.is_read_only and level > Level.READ:
            raise forbidden("this server is read-only")
        if not self.may(level, namespace):
            grant = f"{level.name.lower()} on {dotted(namespace) or _EVERYWHERE!r}"
            raise forbidden(f"{purpose} needs the grant {grant}, which client {self.name!r} lacks")


class _Entry(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    secret_sha256: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    grants: dict[str, Literal["read", "write", "admin"]] = {}


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    clients: dict[Annotated[str, msgspec.Meta(pattern=r"^[\w.@-]+$")], _Entry] = {}


class Access:
    """Recognizes clients. Without a file, everyone is one client that may do everything."""

    def __init__(self, path: str | os.PathLike[str] | None, read_only: bool) -> None:
        self._path = None if path is None else Path(path).absolute()
        self._read_only = read_only
        self._anyone = Client("anonymous", {(): Level.ADMIN}, read_only)
        self._stamp: object = None
        self._clients: dict[str, Client] = {}
        if self._path:
            self._load(self._path)

    def client(self, secret: str, name: str | None = None) -> Client:
        """The client that has this secret. `name`, if given, must be its name."""
        if self._path is None:
            return self._anyone
        try:
            self._load(self._path)
        except InvalidArgumentError as error:
            _LOG.error("nobody is let in, because %s", error)
        client = self._clients.get(_hashed(secret))
        if client is None or name not in (None, client.name):
            problem = "the token or secret is not valid" if secret else "a bearer token is needed"
            raise Refusal(401, "NotAuthorizedException", problem)
        return client

    def _load(self, path: Path) -> None:
        """Read the file if it has changed. One that cannot be read leaves no clients."""
        try:
            status = path.stat()
            stamp: object = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        except OSError:
            stamp = "missing"
        if stamp != self._stamp:
            self._stamp, self._clients = stamp, {}
            self._clients = {
                entry.secret_sha256: Client(name, _grants(entry), self._read_only)
                for name, entry in _read(path).clients.items()
            }


def add_client(path: Path, name: str, grants: Mapping[str, str], *, replace: bool) -> str:
    """Add a client to the file, which is created if it is missing. Returns the new secret."""
    secret = secrets.token_hex(32)
    entry = {"secret-sha256": _hashed(secret), "grants": grants}
    try:
        added = msgspec.convert({"clients": {name: entry}}, _Document).clients
    except msgspec.ValidationError:
        raise InvalidArgumentError(
            f"{name!r} cannot name a client: use letters, digits, dots, hyphens and @"
        ) from None
    _grants(added[name])
    with _changing(path) as document:
        if name in document.clients and not replace:
            raise InvalidArgumentError(
                f"{path} already has a client {name!r}; --replace gives it a new secret and grants"
            )
        document.clients |= added
    return secret


def remove_client(path: Path, name: str) -> None:
    with _changing(path) as document:
        if document.clients.pop(name, None) is None:
            raise InvalidArgumentError(f"{path} has no client {name!r}")


def _grants(entry: _Entry) -> dict[Identifier, Level]:
    if "" in entry.grants:
        raise InvalidArgumentError(f"a grant needs a namespace, or {_EVERYWHERE} for all of them")
    return {
        () if name == _EVERYWHERE else namespace_of(name): Level[level.upper()]
        for name, level in entry.grants.items()
    }


def _hashed(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _read(path: Path) -> _Document:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _Document)
    except OSError as error:
        raise InvalidArgumentError(
            f"the access file {path} cannot be read: {error.strerror}"
        ) from None
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        # YAML's errors quote the file, into which someone may have pasted a secret.
        why = "it is not YAML" if isinstance(error, yaml.YAMLError) else error
        raise InvalidArgumentError(f"the access file {path} is not valid: {why}") from None


@contextmanager
def _changing(path: Path) -> Iterator[_Document]:
    """Replace the file in one step, since a server may be reading it. The new file is the lock."""
    path = path.resolve()
    new = path.with_name(f"{path.name}.new")
    try:
        new.touch(0o600, exist_ok=False)
    except FileExistsError:
        raise InvalidArgumentError(
            f"another command is changing {path}, or has left {new}"
        ) from None
    except OSError as error:
        raise InvalidArgumentError(f"cannot write in {path.parent}: {error.strerror}") from None
    try:
        yield (document := _read(path) if path.exists() else _Document())
        new.write_bytes(msgspec.yaml.encode(document))
        if path.exists():
            shutil.copymode(path, new)
            if (old := path.stat()).st_uid != new.stat().st_uid:
                os.chown(new, old.st_uid, old.st_gid)
        new.replace(path)
    except BaseException:
        new.unlink(missing_ok=True)
        raise
