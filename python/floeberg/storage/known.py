"""The names of the storage settings that floeberg honours."""


def _under(prefix: str, *names: str) -> set[str]:
    return {f"{prefix}.{name}" for name in names}


_REQUESTS = ("connect-timeout", "request-timeout", "retry.num-retries", "proxy-uri")
AWS_IDENTITY = (
    *("region", "access-key-id", "secret-access-key", "session-token", "profile-name"),
    *("role-arn", "role-session-name", "role-external-id"),
)
"""The settings that each AWS service takes under its own prefix."""

STORAGE_KEYS: frozenset[str] = frozenset().union(
    _under("s3", *_REQUESTS, *AWS_IDENTITY, "session-token-expires-at-ms", "anonymous"),
    _under("s3", "endpoint", "force-virtual-addressing", "path-style-access"),
    _under("s3", "server-side-encryption", "sse-kms-key-id", "sse.type", "sse.key"),
    _under("s3", "requester-pays", "acl", "delete-enabled"),
    _under("s3", "remote-signing-enabled", "signer", "signer.uri", "signer.endpoint"),
    _under("client", *AWS_IDENTITY, "cache-scope"),
    _under("client.assume-role", "arn", "session-name", "external-id", "timeout-sec", "region"),
    _under("gcs", *_REQUESTS, "oauth2.token", "oauth2.token-expires-at", "no-auth"),
    _under("gcs", "service.host", "requester-pays", "project-id", "user-project"),
    _under("adls", *_REQUESTS, "connection-string", "account-name", "account-key"),
    _under("adls", "auth.shared-key.account.name", "auth.shared-key.account.key"),
    _under("adls", "sas-token", "token", "tenant-id", "client-id", "client-secret", "anon"),
    _under("adls", "account-host", "blob-storage-authority", "blob-storage-scheme"),
    _under("hdfs", "host", "port", "user", "kerberos_ticket", "kerberos-ticket", "request-timeout"),
)

STORAGE_PREFIXES: tuple[str, ...] = (
    "adls.sas-token.",
    "adls.sas-token-expires-at-ms.",
    "client.assume-role.tags.",
)
"""The families of settings whose names have a free ending, such as an account's name."""
