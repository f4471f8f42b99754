"""For a failure to use a catalog or its storage: the step that failed, and the likely remedy."""

import re
from typing import NamedTuple

from floeberg.errors import FloebergError, InvalidArgumentError, NoSuchFileError

REACH, LOGIN, LIST = "reach the catalog", "authenticate", "list tables"


class Diagnosis(NamedTuple):
    step: str
    remedy: str


# In each list, the first pattern that matches the error's message applies.
_OF_CATALOGS = [
    (r"pip install", REACH, "install the extra that the message names"),
    (r"CERTIFICATE", REACH, "set ssl.cabundle to the file of the server's certificate authority"),
    (r"WRONG_VERSION_NUMBER", REACH, "the server speaks plain HTTP, so start the uri with http://"),
    (r"OAuth2 token.*no answer", REACH, "check the uri, any oauth2-server-uri, and the network"),
    (r"file .* does not exist|not a (database|warehouse)", REACH, "check the path of the database"),
    (r"auth\.type \w+ needs", LOGIN, "give the setting that the message names"),
    (r"OAuth2 token.*scope", LOGIN, "set scope. Polaris wants PRINCIPAL_ROLE:ALL"),
    (
        r"OAuth2 token.*HTTP 40[45]",
        LOGIN,
        "set oauth2-server-uri to your provider's token endpoint",
    ),
    (r"OAuth2", LOGIN, "check credential, which is the client's id and secret, joined by a colon"),
    (
        r"token from Google",
        LOGIN,
        "run `gcloud auth application-default login`, or give a key file",
    ),
    (r"token from Microsoft", LOGIN, "run `az login`, or set AZURE_CLIENT_ID and its secret"),
    (r"signing-region|specify a region", LOGIN, "set the region, such as client.region: us-east-1"),
    (
        r"AWS credentials|locate credentials|security token|signature|UnrecognizedClient",
        LOGIN,
        "give current AWS keys or a profile. For REST, also check the rest.sig* properties",
    ),
    (r"Missing Authentication Token", LOGIN, "AWS wants signed requests: set rest.sigv4-enabled"),
    (r"HTTP (401|419)", LOGIN, "give a current token, or a credential so that it is renewed"),
    (
        r"password auth|no password|role .* does not exist",
        LOGIN,
        "check the user and the password in the uri",
    ),
    (r"SASL|GSS|Kerberos", LOGIN, "run `kinit`, and check hive.kerberos-service-name"),
    (r"HTTP 403|AccessDenied|permission denied", LIST, "ask for the right to use this catalog"),
    (r"HTTP 30\d", REACH, "make the address that the server redirects to the uri"),
    (
        r"cannot open catalog.*(HTTP 40[04]|valid)|not valid",
        REACH,
        "check warehouse, and that the uri is the catalog's root, up to but without /v1",
    ),
    (r"HTTP 5\d\d", LIST, "the server has failed. Try again, and read its log"),
    (r"no table|no namespace", LIST, "check the name. `floeberg ls` lists the tables"),
]
_OF_STORAGE = [
    (r"pip install", "install the extra that the message names"),
    (r"has no table|has no namespace", "check the name. `floeberg ls` lists the tables"),
    (r"did not sign|signer", "ask for the right to read the table, or give keys of your own"),
    (r"region|redirect", "set s3.region to the bucket's region"),
    (
        r"credential|denied|forbidden|signature|\b40[13]\b",
        "have the catalog vend credentials for this table, or give storage keys that may read it",
    ),
    (r"certificate", "have SSL_CERT_FILE name the storage's certificate authority"),
    (r"connect|timed out|dns|no answer", "check s3.endpoint or its like, and the network"),
]


def diagnose_catalog(error: FloebergError) -> Diagnosis:
    for pattern, step, remedy in _OF_CATALOGS:
        if _says(error, pattern):
            return Diagnosis(step, remedy)
    if isinstance(error, InvalidArgumentError):
        return Diagnosis(REACH, "correct the setting that the message names")
    return Diagnosis(REACH, "check the uri, that the server runs, and any firewall or proxy")


def was_answered(error: FloebergError) -> bool:
    """Whether the error shows that a server was reached."""
    return _says(error, r"HTTP \d|AccessDenied|password")


def storage_remedy(error: FloebergError) -> str:
    if isinstance(error, NoSuchFileError):
        return "check that the storage settings name the right store, and run `floeberg verify`"
    found = (remedy for pattern, remedy in _OF_STORAGE if _says(error, pattern))
    return next(found, "run `floeberg verify` on the table, to find what is damaged")


def _says(error: FloebergError, pattern: str) -> bool:
    """Match the error's own words, without the user's names, paths and URLs."""
    words = re.sub(r"""(?<!\w)('[^']*'|"[^"]*")|\S*/\S*""", "", str(error))
    return re.search(pattern, words, re.IGNORECASE | re.DOTALL) is not None
