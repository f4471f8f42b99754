"""Reads CSV, JSON, Parquet and Avro files into Arrow streams."""

from floeberg.load.inputs import open_input
from floeberg.load.options import ReadOptions

__all__ = ["ReadOptions", "open_input"]
