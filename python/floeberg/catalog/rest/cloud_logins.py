"""Tokens from Google and from Microsoft Entra ID, through their makers' own libraries.

A login takes the settings under `auth.`, with hyphens for underscores. Calling it gives a new
token, in the form of an OAuth2 server's reply.
"""

import os
import time
from datetime import timezone
from typing import Any

from floeberg.catalog.per_process import PerProcess
from floeberg.errors import CatalogError, InvalidArgumentError, hide_url_secrets
from floeberg.extras import require
from floeberg.storage.settings import Settings


class GoogleLogin:
    """Uses a credentials file, or else the application default credentials."""

    def __init__(self, settings: Settings) -> None:
        self._path = os.path.expanduser(settings.get("google.credentials-path", ""))
        default = "https://www.googleapis.com/auth/cloud-platform"
        self._scopes = _scopes(settings.get("google.scopes") or default)

    def __call__(self) -> dict[str, object]:
        auth = require("google.auth", "google", "auth.type google")
        transport = require("google.auth.transport.requests", "google", "auth.type google")
        try:
            if self._path:
                credentials, _ = auth.load_credentials_from_file(self._path, self._scopes)
            else:
                credentials, _ = auth.default(self._scopes)
            credentials.refresh(transport.Request())
        except auth.exceptions.GoogleAuthError as error:
            raise _failure("Google", error) from None
        expiry = credentials.expiry and credentials.expiry.replace(tzinfo=timezone.utc).timestamp()
        return _reply(credentials.token, expiry)


class EntraLogin:
    """Uses `DefaultAzureCredential`. Settings other than `scopes` are its arguments."""

    def __init__(self, settings: Settings) -> None:
        self._options: dict[str, Any] = {
            key[len("entra.") :].replace("-", "_"): {"true": True, "false": False}.get(text, text)
            for key, text in settings.items()
            if key.startswith("entra.")
        }
        self._scopes = _scopes(self._options.pop("scopes", "https://storage.azure.com/.default"))
        if tenants := self._options.get("additionally_allowed_tenants"):
            self._options["additionally_allowed_tenants"] = tenants.split(",")
        self._credentials: PerProcess[Any] = PerProcess()

    def __call__(self) -> dict[str, object]:
        identity = require("azure.identity", "entra", "auth.type entra")
        errors = require("azure.core.exceptions", "entra", "auth.type entra")
        if os.getpid() not in self._credentials:
            try:
                self._credentials[os.getpid()] = identity.DefaultAzureCredential(**self._options)
            except (TypeError, ValueError) as error:
                raise InvalidArgumentError(
                    f"the settings of auth.entra are invalid: {error}"
                ) from None
        try:
            token = self._credentials[os.getpid()].get_token(*self._scopes)
        except errors.AzureError as error:
            raise _failure("Microsoft Entra ID", error) from None
        return _reply(token.token, token.expires_on)


def _scopes(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _reply(token: str, expires_at: float | None) -> dict[str, object]:
    return {"access_token": token, "expires_in": expires_at and max(expires_at - time.time(), 1)}


def _failure(provider: str, error: Exception) -> CatalogError:
    """Only the first argument is the message. A later one can hold the provider's whole reply."""
    message = " ".join(hide_url_secrets(str(error.args[0] if error.args else "")).split())
    return CatalogError(f"cannot get a token from {provider}: {message}")
