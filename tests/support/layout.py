"""Skewed rows, and how many of their files a narrow filter opens."""

from itertools import pairwise

import numpy as np
import pyarrow as pa


def skewed_rows(count, first=0):
    """`x` is log-normal, and `y` has a power law."""
    chance = np.random.default_rng(first)
    x, y = chance.lognormal(0, 3, count), (1e4 * chance.pareto(0.8, count)).astype("int64")
    return pa.table({"id": np.arange(first, first + count), "x": x, "y": y})


def percent_ranges(values):
    """The lowest and the highest value of each hundredth of the values that are not null."""
    ordered = values.drop_null().sort()
    ends = [len(ordered) * part // 100 for part in range(101)]
    return [(ordered[a].as_py(), ordered[b - 1].as_py()) for a, b in pairwise(ends)]


def opened_shares(rows, bounds):
    """For each column and each of its `percent_ranges`, the share of files whose bounds meet it."""
    return {
        column: [
            sum(lower <= high and low <= upper for lower, upper in files) / len(files)
            for low, high in percent_ranges(rows[column])
        ]
        for column, files in bounds.items()
    }
