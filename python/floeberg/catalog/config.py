"""Finds a named catalog's properties in configuration files and the environment."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from floeberg.catalog.nearby import find_warehouse
from floeberg.errors import InvalidArgumentError

# The later one takes precedence.
_PRODUCTS = ("pyiceberg", "floeberg")
_TYPE_OF_URI = {"http": "rest", "thrift": "hive", "sqlite": "sql", "postgres": "sql"}
_TYPES = ("sql", "rest", "glue", "hive")
_OBJECT_KEYS = ("botocore_session", "client", "adls.credential")
_MAX_DEPTH = 8


class Setting(NamedTuple):
    value: str
    origin: str
    """Where it was set: in a file, in an environment variable, or by an argument."""


_EMBEDDED = Setting("sql", "the embedded catalog")
"""The `type` of a catalog for which only the warehouse's folder is known."""


def resolve(name: str | None, given: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The catalog's name, and its properties with flat, dotted keys and a valid `type`."""
    chosen, settings = find_settings(name, given)
    properties = {key: setting.value for key, setting in settings.items()}
    if properties.get("type", "").lower() == "in-memory":
        properties = {"uri": "sqlite:///:memory:"} | properties | {"type": "sql"}
    return chosen, properties | {"type": _type_of(chosen, properties)}


def find_settings(name: str | None, given: Mapping[str, object]) -> tuple[str, dict[str, Setting]]:
    """The catalog's name, and what all sources together say about it."""
    passed = {key: Setting(value, "an argument") for key, value in flatten(given).items()}
    if name is None and "warehouse" in passed and not passed.keys() & {"type", "uri"}:
        return "default", passed | {"type": _EMBEDDED}
    # PyIceberg takes Python objects that hold credentials under these keys. Ignoring them would
    # silently connect with other credentials.
    if objects := [key for key in _OBJECT_KEYS if not isinstance(given.get(key), Mapping | None)]:
        raise InvalidArgumentError(
            f"the property {objects[0]} is not supported: give keys, a profile, a role or a token"
        )
    files = [_read_file(product) for product in _PRODUCTS]
    variables = {product: _read_environment(product) for product in _PRODUCTS}
    sources = [*(document for _, document in files), *variables.values()]
    defaults = [source["default-catalog"] for source in sources if source.get("default-catalog")]
    chosen = name or str(defaults[-1] if defaults else "default")

    # The two files are never merged, so that a token in one is not sent to a URI in the other.
    settings: dict[str, Setting] = {}
    for path, document in reversed(files):
        settings = settings or {k: Setting(v, path) for k, v in _section(document, chosen).items()}
    for product, source in variables.items():
        for key, value in _section(source, chosen).items():
            settings[key] = Setting(value, _variable(product, chosen, key))
    if name is None and _is_other_catalog(
        {k: v.value for k, v in settings.items()}, flatten(given)
    ):
        chosen, settings = "default", {}

    settings |= passed
    # A default catalog that is named or partly described is a mistake to report, not to replace.
    if name is None and not (settings or defaults) and (found := find_warehouse()):
        return "default", {"warehouse": Setting(*found), "type": _EMBEDDED}
    if not any(settings[key].value for key in settings.keys() & {"type", "uri"}):
        raise InvalidArgumentError(_not_found(chosen, sources))
    return chosen, settings


def default_warehouse() -> str | None:
    """The folder of the default catalog, if that is an embedded one and not configured."""
    settings = find_settings(None, {})[1]
    return settings["warehouse"].value if settings.get("type") is _EMBEDDED else None


def _variable(product: str, catalog: str, key: str) -> str:
    """The name of the environment variable that sets a catalog's property."""
    parts = (f"{product}_catalog", catalog, *key.split("."))
    return "__".join(re.sub(r"[^A-Z0-9]", "_", part.upper()) for part in parts)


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
    variable = _variable("floeberg", name, "uri")
    return (
        f"catalog {name!r} has no uri or type: pass one, set {variable}, or describe it in "
        ".floeberg.yaml or .pyiceberg.yaml. For an embedded catalog pass only warehouse="
        + (", or set FLOEBERG_WAREHOUSE" if name == "default" else "")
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


def _read_file(product: str) -> tuple[str, dict[str, object]]:
    for path in filter(os.path.isfile, _candidates(product)):
        if document := _parse(path):
            return os.path.abspath(path), document
    return "", {}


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
