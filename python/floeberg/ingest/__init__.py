"""Any frame or file, as an Arrow stream in a table's schema."""

from floeberg.ingest.conforming import cast_column, conform
from floeberg.ingest.inputs import open_input
from floeberg.ingest.options import ReadOptions
from floeberg.ingest.storable import infer_schema

__all__ = ["ReadOptions", "cast_column", "conform", "infer_schema", "open_input"]
