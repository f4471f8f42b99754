"""AWS credentials from keys, profiles and roles, for S3, Glue and signed REST requests."""

import importlib.util
import os
import re
from typing import Any

from floeberg.errors import InvalidArgumentError, StorageError
from floeberg.extras import require
from floeberg.storage.settings import Settings, first, flag, number

_KEY_NAMES = ("access-key-id", "secret-access-key", "session-token")
_JAVA_NAMES = {
    "role-arn": "client.assume-role.arn",
    "role-session-name": "client.assume-role.session-name",
    "role-external-id": "client.assume-role.external-id",
    "region": "client.assume-role.region",
}
"""Iceberg Java's names for the settings of a role."""
_TAGS = "client.assume-role.tags."


def _setting(settings: Settings, scope: str, name: str) -> str | None:
    """Read a setting under `scope`, or else under `client`, or else by Iceberg Java's name."""
    java = [_JAVA_NAMES[name]] if name in _JAVA_NAMES else []
    return first(settings, f"{scope}.{name}", f"client.{name}", *java)


def aws_session(settings: Settings, scope: str) -> Any:
    """Make a boto3 session from the settings under `scope`, such as `glue`, or under `client`."""
    import boto3
    import botocore.credentials
    import botocore.exceptions
    import botocore.session

    def setting(name: str) -> str | None:
        return _setting(settings, scope, name)

    # A token belongs to one pair of keys, so the three never come from different scopes.
    keys = scope if first(settings, *(f"{scope}.{name}" for name in _KEY_NAMES[:2])) else "client"
    key, secret, token = (_key(settings, f"{keys}.{name}") for name in _KEY_NAMES)
    if bool(key) != bool(secret):
        raise InvalidArgumentError(f"{keys}.access-key-id and {keys}.secret-access-key go together")
    session = boto3.Session(
        aws_access_key_id=key,
        aws_secret_access_key=secret,
        aws_session_token=token,
        # boto3 alone among AWS's clients reads only AWS_DEFAULT_REGION.
        region_name=setting("region") or os.environ.get("AWS_REGION") or None,
        profile_name=setting("profile-name"),
    )
    role = setting("role-arn")
    if not role:
        return session
    if session.get_credentials() is None:
        raise botocore.exceptions.NoCredentialsError

    arguments: dict[str, object] = {"RoleSessionName": setting("role-session-name") or "floeberg"}
    if external_id := setting("role-external-id"):
        arguments["ExternalId"] = external_id
    if seconds := number(settings, "client.assume-role.timeout-sec", 0):
        arguments["DurationSeconds"] = int(seconds)
    if tags := [key for key in settings if key.startswith(_TAGS)]:
        arguments["Tags"] = [{"Key": key[len(_TAGS) :], "Value": settings[key]} for key in tags]
    fetcher = botocore.credentials.AssumeRoleCredentialFetcher(
        session.client, session.get_credentials(), role, arguments
    )

    class Role(botocore.credentials.CredentialProvider):  # type: ignore[misc]
        def load(self) -> Any:
            renewing = botocore.credentials.DeferredRefreshableCredentials
            return renewing(fetcher.fetch_credentials, "assume-role")

    assumed = botocore.session.Session(profile=setting("profile-name"))
    resolver = botocore.credentials.CredentialResolver([Role()])
    assumed.register_component("credential_provider", resolver)
    return boto3.Session(botocore_session=assumed, region_name=session.region_name)


def _key(settings: Settings, name: str) -> str | None:
    """Read a key and check its characters, since an HTTP library's error would quote it."""
    value = settings.get(name, "").strip()
    if not re.fullmatch("[!-~]*", value):
        raise InvalidArgumentError(f"{name} holds a space or a character that is not ASCII")
    return value or None


class S3Keys:
    """Finds S3 keys where the core does not look: in profiles, single sign-on and roles."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._session: Any = None

    def current(self) -> dict[str, str]:
        """S3 settings that stay valid for some minutes. Empty if the core can find the keys."""
        settings = self._settings
        role = _setting(settings, "s3", "role-arn")
        profile = first(settings, "s3.profile-name", "client.profile-name")
        keys = first(settings, "s3.access-key-id", "client.access-key-id")
        in_environment = not profile and os.environ.get("AWS_ACCESS_KEY_ID")
        if flag(settings, "s3.anonymous") or (not role and (keys or in_environment)):
            return {}
        if role or importlib.util.find_spec("boto3"):
            found = self._from_boto3()
        else:
            found = _from_profile(profile or os.environ.get("AWS_PROFILE"))
        if _setting(settings, "client", "region") or os.environ.get("AWS_REGION"):
            found.pop("client.region", None)
        return found

    def _from_boto3(self) -> dict[str, str]:
        require("boto3", "aws", "Assuming an AWS role")
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            if self._session is None:
                self._session = aws_session(self._settings, "s3")
            credentials = self._session.get_credentials()
            keys = credentials and credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise StorageError(f"cannot get AWS credentials: {error}") from None
        if not keys:
            if self._settings.get("s3.signer") or flag(self._settings, "s3.remote-signing-enabled"):
                return {}  # The core then reports that this process has no signer.
            raise StorageError(
                "no AWS credentials were found: set s3.access-key-id and s3.secret-access-key, "
                "or s3.profile-name, or s3.anonymous for a public bucket"
            )
        return _as_settings(keys.access_key, keys.secret_key, keys.token, self._session.region_name)


def _from_profile(name: str | None) -> dict[str, str]:
    """Read a profile's static keys, so that the most common set-up works without boto3."""
    import configparser
    from pathlib import Path

    profile: dict[str, str] = {}
    files = [
        ("AWS_CONFIG_FILE", "~/.aws/config", f"profile {name}"),
        ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", name),
    ]
    for variable, usual, section in files:
        path = Path(os.environ.get(variable, usual)).expanduser()
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read(path, encoding="utf-8")
        except (configparser.Error, UnicodeError):
            raise StorageError(f"{path} is not a valid AWS configuration file") from None
        title = "default" if name in (None, "default") else str(section)
        if parser.has_section(title):
            profile.update(parser[title])
    if name and not profile:
        raise StorageError(f"the AWS profile {name!r} was not found")
    if any(key.startswith(("role_arn", "sso_", "credential_process", "login_")) for key in profile):
        require("boto3", "aws", f"The AWS profile {name or 'default'!r}")
    if "aws_access_key_id" not in profile:
        return {}
    keys = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region")
    return _as_settings(*map(profile.get, keys))


def _as_settings(*values: str | None) -> dict[str, str]:
    # The region is given as `client.region`, so that the user's `s3.region` overrides it.
    keys = ("s3.access-key-id", "s3.secret-access-key", "s3.session-token", "client.region")
    return {key: value for key, value in zip(keys, values, strict=True) if value}
