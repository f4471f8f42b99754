"""Tokens for Google Cloud Storage from the kinds of default credentials that the core cannot use.

The core reads a service account's key and a user's login by itself. Other kinds, such as federated
and impersonated credentials, need Google's own library.
"""

import os
from typing import Any

import msgspec

from floeberg.errors import StorageError, hide_url_secrets
from floeberg.extras import require
from floeberg.storage.settings import Settings, flag

_CORE_KINDS = ("service_account", "authorized_user")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SERVICE_ACCOUNT_VARIABLES = (
    *("SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT"),
    *("GOOGLE_SERVICE_ACCOUNT_PATH", "GOOGLE_SERVICE_ACCOUNT_KEY"),
)
"""The core prefers these to the application default credentials."""


class _CredentialsFile(msgspec.Struct):
    type: str


class GcsToken:
    """Gets a token from the application default credentials, and renews it before it expires."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._credentials: Any = None

    def current(self) -> dict[str, str]:
        """GCS settings that stay valid for some minutes. Empty if the core needs no help."""
        if self._settings.get("gcs.oauth2.token") or flag(self._settings, "gcs.no-auth"):
            return {}
        path = _default_file()
        kind = _kind_of(path)
        if kind in (None, *_CORE_KINDS) or any(map(os.environ.get, _SERVICE_ACCOUNT_VARIABLES)):
            return {}
        purpose = f"Using Google's default credentials of the kind {kind}"
        auth = require("google.auth", "google", purpose)
        transport = require("google.auth.transport.requests", "google", purpose)
        try:
            if self._credentials is None:
                self._credentials, _ = auth.default(_SCOPES)
            # A token stops counting as valid more than three minutes before it expires.
            if not self._credentials.valid:
                self._credentials.refresh(transport.Request())
        except auth.exceptions.GoogleAuthError as error:
            # Only the first argument is the message. A later one can hold Google's whole reply.
            why = hide_url_secrets(str(error.args[0] if error.args else ""))
            raise StorageError(f"cannot use Google's credentials in {path}: {why}") from None
        return {"gcs.oauth2.token": self._credentials.token}


def _default_file() -> str:
    """The file that Google's library would read first."""
    home = os.environ.get("APPDATA", "") if os.name == "nt" else os.path.expanduser("~/.config")
    folder = os.environ.get("CLOUDSDK_CONFIG") or os.path.join(home, "gcloud")
    usual = os.path.join(folder, "application_default_credentials.json")
    return os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or usual


def _kind_of(path: str) -> str | None:
    """None if the file is missing or damaged. The core then reports that, or looks elsewhere."""
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=_CredentialsFile).type
    except (OSError, msgspec.DecodeError):
        return None
