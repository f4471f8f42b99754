"""What other engines cannot read, and why. docs/limits.md has the summary for users."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple


class Gap(NamedTuple):
    readers: tuple[str, ...]
    """Shell patterns for a release and the form that it reads, as in `duckdb-1.4 iceberg`."""
    applies: Callable
    """Given a table's `Case` and the query's filter, whether the read is expected to fail."""
    signs: tuple[str, ...]
    """The failure must contain one of these, so that a gap does not hide another fault."""
    reason: str


def gaps_of(reader, case, filter):
    return [
        gap
        for gap in GAPS
        if any(fnmatchcase(reader, pattern) for pattern in gap.readers)
        and gap.applies(case, filter)
    ]


def _lacks(readers, types, *signs):
    return Gap(readers, lambda case, _: case.types in types, signs, "It lacks these types.")


def _had_deletion_vectors(case, _):
    upgraded = case.version == 2 and "upgrade" in case.steps
    return case.mode == "merge-on-read" and (case.version == 3 or upgraded)


_SPATIAL = ("geometry", "geography")
_OLD_PYICEBERG = ("pyiceberg-0.9 *", "polars-1.30 iceberg")
_WRONG = ("wrong rows",)

GAPS = [
    _lacks(("pyarrow-15 *",), ("variant", *_SPATIAL), "LogicalType that is not recognized"),
    _lacks(("pyarrow-21 *",), ("variant",), "Variant cannot be applied"),
    _lacks(("datafusion-50 *",), _SPATIAL, "Cannot annotate"),
    _lacks(
        ("polars-*", "pyiceberg-*"),
        ("variant", *_SPATIAL),
        "File out of specification",
        "Unknown type",
        "Unsupported field type",
        "Cannot promote",
    ),
    _lacks(_OLD_PYICEBERG, ("nanoseconds", "unknown"), "Unknown type"),
    _lacks(("duckdb-1.4 iceberg",), ("variant", "geometry"), "Unrecognized primitive type"),
    _lacks(
        ("duckdb-1.? iceberg",),
        ("nanoseconds", "unknown", "geography"),
        "Unrecognized primitive type",
        "Geography support",
    ),
    _lacks(("chdb-*",), ("unknown", *_SPATIAL), "Unknown Iceberg type", "geography types"),
    _lacks(("spark-*",), ("time", "nanoseconds"), "not support time", "unsupported type"),
    Gap(
        _OLD_PYICEBERG,
        _had_deletion_vectors,
        ("'PUFFIN' is not a valid FileFormat", "Unknown type"),
        "It cannot parse a manifest that mentions a deletion vector, even a removed one.",
    ),
    Gap(
        (*_OLD_PYICEBERG, "chdb-*"),
        lambda case, _: "add_default" in case.steps,
        _WRONG,
        "It gives null for a column's initial default.",
    ),
    Gap(
        ("duckdb-1.? parquet",),
        lambda case, _: case.types == "nanoseconds",
        _WRONG,
        "It cuts timestamps with a time zone to microseconds.",
    ),
    Gap(
        ("duckdb-1.? iceberg",),
        lambda case, _: case.version == 1 and case.partitioned and "upgrade" in case.steps,
        ("Invalid schema detected in a manifest", "only allowed to be NULL for ADDED entries"),
        "After an upgrade it wants sequence numbers in the rewritten manifests of version 1.",
    ),
    Gap(
        ("duckdb-1.4 iceberg",),
        lambda _, filter: filter and filter[0] == "float" and filter[1] not in ("is_nan", "!="),
        ("Expected vector of type FLOAT",),
        "It fails on a file whose `float` column has no bounds, also on one that PyIceberg wrote.",
    ),
    Gap(
        ("datafusion-50 *",),
        lambda case, _: case.types in ("nested", "variant"),
        _WRONG,
        "It reads a null struct as a struct of nulls, also from a file that pyarrow wrote.",
    ),
    Gap(
        ("polars-1.30 parquet",),
        lambda case, _: case.types == "nested",
        ("Struct child array",),
        "It hands a broken struct to Arrow, also from a file that pyarrow wrote.",
    ),
    Gap(
        ("polars-1.41 iceberg",),
        lambda case, _: case.types == "nested" and case.mode == "merge-on-read",
        ("Struct child array", *_WRONG),
        "It loses null structs in these tables. Earlier and later releases do not.",
    ),
    Gap(
        ("chdb-*",),
        lambda case, _: case.types == "nested",
        _WRONG,
        "Its lists, maps and structs cannot be null.",
    ),
    Gap(
        ("chdb-*",),
        lambda case, _: case.types == "uuid" and case.partitioned,
        ("Cannot parse uuid", "UnicodeDecodeError"),
        "It parses the 16 bytes of a uuid partition value as text.",
    ),
    Gap(
        ("chdb-*",),
        lambda _, filter: filter and filter[1] == "!=",
        _WRONG,
        "It prunes a file of 1.0 and NaN by its bounds, which leave NaN out.",
    ),
    Gap(
        ("spark-*",),
        lambda case, _: case.types == "fixed" and case.partitioned,
        ("Malformed data", "ArrayIndexOutOfBoundsException"),
        "Iceberg Java misreads a `fixed` partition value in a manifest.",
    ),
]
