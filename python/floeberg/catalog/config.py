"""Finds a named catalog's properties in configuration files and the environment."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from floeberg.errors import InvalidArgumentError

# The later one takes precedence.
_PRODUCTS = ("pyiceberg", "floeberg")
_TYPE_OF_URI = {"http": "rest", "thrift": "hive", "sqlite": "sql", "postgres": "sql"}
_TYPES = ("sql", "rest", "glue", "hive")
_OBJECT_KEYS = ("botocore_session", "client", "adls.credential")
_MAX_DEPTH = 8


def resolve(name: str | None, given: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The catalog's name, and its properties with flat, dotted keys and a valid `type`."""
    # PyIceberg takes Python objects that hold credentials under these keys. Ignoring them would
    # silently connect with other credentials.
    if objects := [key for key in _OBJECT_KEYS if not isinstance(given.get(key), Mapping | None)]:
        raise InvalidArgumentError(
            f"the property {objects[0]} is not supported: give keys, a profile, a role or a token"
        )
    arguments = flatten(given)
    files = [_read_file(product) for product in _PRODUCTS]
    variables = [_read_environment(product) for product in _PRODUCTS]
    sources = [*files, *variables]
    defaults = [source["default-catalog"] for source in sources if source.get("default-catalog")]
    chosen = name or str(defaults[-1] if defaults else "default")

    # The two files are never merged, so that a token in one is not sent to a URI in the other.
    configured = _section(files[1], chosen) or _section(files[0], chosen)
    for source in variables:
        configured |= _section(source, chosen)
    if name is None and _is_other_catalog(configured, arguments):
        chosen, configured = "default", {}

    properties = configured | arguments
    if properties.get("type", "").lower() == "in-memory":
        properties = {"uri": "sqlite:///:memory:"} | properties | {"type": "sql"}
    if not (properties.get("type") or properties.get("uri")):
        raise InvalidArgumentError(_not_found(chosen, sources))
    return chosen, properties | {"type": _type_of(chosen, properties)}


def flatten(properties: Mapping[str, object], path: tuple[str, ...] = ()) -> dict[str, str]:
    """Turn `{"ssl": {"cabundle": x}}` into `{"ssl.cabundle": x}`, and every value into text."""
    if len(path) > _MAX_DEPTH:
        raise InvalidArgumentError(f"the catalog property {path[0]!r} is nested too deeply")
    flat: dict[str, str] = {}
    for key, value in properties.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, (*path, str(key)))
        elif value is not None:
            flat[".".join((*path, str(key)))] = _text(value)
    return flat


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(item if isinstance(item, str) else "" for item in value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _is_other_catalog(configured: Mapping[str, str], arguments: Mapping[str, str]) -> bool:
    """Whether the arguments name another catalog, which must not get the default one's secrets."""
    if not (configured.get("uri") or configured.get("type")):
        return False
    if "uri" in arguments and "uri" in configured:
        return arguments["uri"].rstrip("/") != configured["uri"].rstrip("/")
    given, default = _stated_type(arguments), _stated_type(configured)
    return given is not None and given != default


def _stated_type(properties: Mapping[str, str]) -> str | None:
    uri = properties.get("uri", "").lower()
    implied = next((kind for start, kind in _TYPE_OF_URI.items() if uri.startswith(start)), None)
    return properties.get("type", "").lower() or implied


def _type_of(name: str, properties: Mapping[str, str]) -> str:
    kind = _stated_type(properties)
    if kind not in _TYPES:
        problem = (
            f"the unknown type {kind!r}: use one of {', '.join(_TYPES)}"
            if kind
            else "a uri that implies no type: start it with https://, http://, thrift://, "
            "sqlite:/// or postgresql://"
        )
        raise InvalidArgumentError(f"catalog {name!r} has {problem}")
    if kind in ("rest", "hive") and not properties.get("uri"):
        raise InvalidArgumentError(f"catalog {name!r} is of type {kind}, and so needs a uri")
    return kind


def _not_found(name: str, sources: list[dict[str, object]]) -> str:
    known = sorted(
        {other for source in sources for other in _catalogs(source)} - {_normalized(name)}
    )
    variable = f"FLOEBERG_CATALOG__{re.sub(r'[^A-Z0-9]', '_', name.upper())}__URI"
    return (
        f"catalog {name!r} has no uri or type: pass one, set {variable}, or describe it in "
        ".floeberg.yaml or .pyiceberg.yaml. For an embedded catalog pass only warehouse="
        + (f". Configured catalogs: {', '.join(known)}" if known else "")
    )


def _normalized(name: str) -> str:
    """Ignore case and the difference between `_` and `-`, as environment variables must."""
    return name.lower().replace("_", "-")


def _catalogs(source: Mapping[str, object]) -> Mapping[str, object]:
    catalogs = source.get("catalog") or {}
    if not isinstance(catalogs, Mapping):
        raise InvalidArgumentError("`catalog` in the configuration must map names to properties")
    return catalogs


def _section(source: Mapping[str, object], name: str) -> dict[str, str]:
    catalogs = _catalogs(source)
    alike = (
        section for other, section in catalogs.items() if _normalized(other) == _normalized(name)
    )
    section = catalogs.get(name) or next(alike, None) or {}
    if not isinstance(section, Mapping):
        raise InvalidArgumentError(f"catalog {name!r} in the configuration must be a mapping")
    return {key.lower(): value for key, value in flatten(section).items()}


def _read_environment(product: str) -> dict[str, object]:
    catalogs: dict[str, dict[str, str]] = {}
    source: dict[str, object] = {"catalog": catalogs}
    for variable, value in os.environ.items():
        head, *parts = map(_normalized, variable.split("__"))
        if head == f"{product}-default-catalog":
            source["default-catalog"] = value
        elif head == f"{product}-catalog" and len(parts) > 1 and value:
            catalogs.setdefault(parts[0], {})[".".join(parts[1:])] = value
    return source


def _candidates(product: str) -> Iterator[Path]:
    for folder in (os.environ.get(f"{product.upper()}_HOME"), os.path.expanduser("~"), "."):
        if folder:
            yield Path(folder, f".{product}.yaml")


def _read_file(product: str) -> dict[str, object]:
    for path in filter(os.path.isfile, _candidates(product)):
        if document := _parse(path):
            return document
    return {}


def _parse(path: Path) -> dict[str, object]:
    import yaml

    try:
        # Read every scalar as text, so that an account id keeps its leading zeros.
        document = yaml.load(path.read_bytes(), yaml.BaseLoader) or {}
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InvalidArgumentError(f"{path} is not valid YAML{where}") from None
    if not isinstance(document, dict):
        raise InvalidArgumentError(f"{path} must hold a mapping with the key `catalog`")
    return {key.lower(): value for key, value in document.items()}
