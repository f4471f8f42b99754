"""The names of the catalog properties that floeberg honours, and what it says of the others."""

from collections.abc import Iterator, Mapping

from floeberg.storage.known import AWS_IDENTITY, STORAGE_KEYS, STORAGE_PREFIXES

_KEYS = {
    "sql": {"init_catalog_tables", "init-catalog-tables"},
    "rest": {
        *("prefix", "token", "credential", "oauth2-server-uri", "scope", "audience", "resource"),
        *("rest.authorization-url", "rest.auth.type", "rest-page-size", "namespace-separator"),
        *("rest.sigv4-enabled", "rest.signing-name", "rest.signing-region"),
        *("rest.client.connection-timeout-ms", "rest.client.socket-timeout-ms"),
        *("rest.client.max-retries", "ssl.cabundle", "ssl.client.cert", "ssl.client.key"),
        *("signer.uri", "signer.endpoint", "scan-planning-mode", "view-endpoints-supported"),
        *("nessie.is-nessie-catalog", "auth.type", "auth.basic.username", "auth.basic.password"),
        *("auth.oauth2.client-id", "auth.oauth2.client-secret", "auth.oauth2.token-url"),
        *("auth.oauth2.scope", "auth.oauth2.expires-in", "auth.oauth2.refresh-margin"),
        *("auth.google.credentials-path", "auth.google.scopes", "auth.entra.scopes"),
        *(f"rest.{name}" for name in AWS_IDENTITY),
    },
    "glue": {
        *("glue.id", "glue.endpoint", "glue.max-retries", "glue.retry-mode"),
        *("glue.request-timeout", "glue.skip-archive", "glue.skip-name-validation"),
        *(f"glue.{name}" for name in AWS_IDENTITY),
    },
    "hive": {
        *("ugi", "hive.kerberos-authentication", "hive.kerberos-service-name", "hive.timeout"),
        *("iceberg.hive.lock-timeout-ms", "iceberg.engine.hive.lock-enabled"),
    },
}
_COMMON_KEYS = {"type", "uri", "warehouse", *STORAGE_KEYS}
_COMMON_PREFIXES = (
    *STORAGE_PREFIXES,
    *(f"{kind}-{rank}." for kind in ("table", "view") for rank in ("default", "override")),
)
_REST_PREFIXES = ("auth.entra.", "header.")

_ONE_STORAGE = "floeberg has one storage layer of its own"
_LOCK_TIMEOUT = "set iceberg.hive.lock-timeout-ms instead"
_OF_OTHER_CLIENTS = {
    **dict.fromkeys(("py-io-impl", "io-impl"), _ONE_STORAGE),
    **dict.fromkeys(("py-catalog-impl", "catalog-impl"), "the property type chooses the catalog"),
    **{f"lock-check-{end}": _LOCK_TIMEOUT for end in ("retries", "min-wait-time", "max-wait-time")},
    "downcast-ns-timestamp-to-us-on-write": "pass truncate_nanoseconds=True to a write instead",
    "rest.sigv4.max-retries": "set rest.client.max-retries instead",
    "snapshot-loading-mode": "floeberg always loads all snapshots",
    "hive.hive2-compatible": "floeberg needs no setting for any version of Hive",
}


def is_known(key: str, kind: str) -> bool:
    """Whether a catalog of this type honours the property."""
    prefixes = _COMMON_PREFIXES + _REST_PREFIXES * (kind == "rest")
    return is_named(key, kind) or key.startswith(prefixes)


def is_named(key: str, kind: str) -> bool:
    """Like `is_known`, but not for a key whose ending, and so whose meaning, is the user's."""
    spelt = key.replace("_", "-") if key.startswith("auth.") else key
    return spelt in _COMMON_KEYS or spelt in _KEYS.get(kind, ())


def ignored_settings(properties: Mapping[str, str]) -> dict[str, str]:
    """For each property that has no effect, a sentence that says why."""
    sentences = {}
    for key in _unknown(properties):
        others = [kind for kind in _KEYS if is_known(key, kind)]
        reason = f"it applies to catalogs of type {others[0]}" if others else "floeberg lacks it"
        reason = _OF_OTHER_CLIENTS.get(key, reason)
        sentences[key] = f"the catalog property {key} has no effect: {reason}"
    return sentences | misspelt_settings(properties)


def misspelt_settings(properties: Mapping[str, str]) -> dict[str, str]:
    """For each property that is nearly a known one, a sentence that names that one."""
    sentences = {}
    for key in _unknown(properties):
        from difflib import get_close_matches

        if key in _OF_OTHER_CLIENTS or any(is_known(key, kind) for kind in _KEYS):
            continue
        known = _COMMON_KEYS | _KEYS[properties["type"]]
        # Long keys share most of their letters, so they must be more alike than short ones.
        cutoff = 0.8 if len(key) < 12 else 0.92
        for likely in get_close_matches(key.lower().replace("_", "-"), known, 1, cutoff):
            sentences[key] = f"the catalog property {key} has no effect. Did you mean {likely}?"
    return sentences


def _unknown(properties: Mapping[str, str]) -> Iterator[str]:
    return (key for key in properties if not is_known(key, properties["type"]))
