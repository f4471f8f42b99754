"""The table properties that must be readable, whichever engine sets them."""

from collections.abc import Iterator, Mapping

from floeberg.errors import InvalidArgumentError, UnsupportedError
from floeberg.spec.properties import NAME_MAPPING, checked_properties
from floeberg.spec.rules.faults import Fault

# A bad value here would stop every later read or commit. The other properties tune one engine's
# writes, and that engine may know values that floeberg does not, such as the codec `lzo`.
_ESSENTIAL = (
    NAME_MAPPING,
    "encryption.key-id",
    "commit.retry.num-retries",
    "commit.retry.min-wait-ms",
    "commit.retry.max-wait-ms",
    "commit.retry.total-timeout-ms",
    "write.metadata.compression-codec",
    "write.metadata.delete-after-commit.enabled",
    "write.metadata.previous-versions-max",
)


def property_faults(properties: Mapping[str, str]) -> Iterator[Fault]:
    """The values that would keep the table from being read or committed to."""
    for key in filter(properties.__contains__, _ESSENTIAL):
        try:
            checked_properties({key: properties[key]})
        except (InvalidArgumentError, UnsupportedError) as error:
            yield Fault(key, error)
