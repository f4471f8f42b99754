"""The keys of a snapshot's summary by which a repeated write is recognised."""

IDEMPOTENCY_KEY = "floeberg.idempotency-key"
WRITTEN_BETWEEN = "floeberg.written-between"
"""When the files that were given to `append_files` were written."""
ADOPTED_VERSION = "floeberg.adopted-version"
"""The version of an adopted table's source whose rows the snapshot has."""
ADOPTED_LAYOUT = "floeberg.adopted-layout"
"""The ids of the schema and the partition spec that the adoption gave the table."""
