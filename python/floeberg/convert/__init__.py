"""Converts frames, Arrow data and Python values to a table's schema."""

from floeberg.convert.conforming import cast_column, conform
from floeberg.convert.storable import infer_schema

__all__ = ["cast_column", "conform", "infer_schema"]
