"""Converts frames, Arrow data and Python values to a table's schema without changing a value.

- `frames` and `python_values` turn other libraries' frames and Python objects into Arrow data.
- `arrow_types` and `folders` choose the types of columns that no table describes yet.
- `target` describes a column to convert to, and `names` matches columns by name.
- `conforming` converts a whole stream. It uses `cast` for batches and nested values, which uses
  `primitives` for the leaves. `text`, `numbers` and `times` parse strings.
- `omitted` tells a missing key from a null. `checks` and `nested` hold shared helpers.

Every conversion runs Arrow kernels on a whole array. The offending row is looked for only after a
conversion has failed.
"""

from floeberg.convert.arrow_types import infer_schema
from floeberg.convert.conforming import cast_column, conform

__all__ = ["cast_column", "conform", "infer_schema"]
