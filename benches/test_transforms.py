"""Partition transforms over ten million values, from an Arrow array to an Arrow array."""

import numpy as np
import pyarrow as pa
import pytest
from pyiceberg_core import transform as peer

from benches.harness import Faster, Job
from floeberg import _native

COUNT = 10_000_000
TARGET = Faster("floeberg", than="pyiceberg-core", times=1.5)


def longs():
    return pa.array(np.random.default_rng(0).integers(-(2**62), 2**62, COUNT))


def strings():
    return pa.array(np.random.default_rng(0).integers(0, 10**12, COUNT)).cast(pa.string())


def timestamps():
    micros = np.random.default_rng(0).integers(0, 2 * 10**15, COUNT)
    return pa.array(micros, pa.timestamp("us"))


def bucket(values):
    return peer.bucket(values, 16)


CASES = {
    "bucket of longs": (
        Job("Bucket 10,000,000 longs", TARGET),
        longs,
        "bucket[16]",
        "long",
        bucket,
    ),
    "bucket of strings": (
        Job("Bucket 10,000,000 strings", TARGET),
        strings,
        "bucket[16]",
        "string",
        bucket,
    ),
    "day": (Job("Day of 10,000,000 timestamps", TARGET), timestamps, "day", "timestamp", peer.day),
}


@pytest.mark.parametrize("contender", ["floeberg", "pyiceberg-core"])
@pytest.mark.parametrize("case", CASES)
def test_transform(measure, case, contender):
    job, make, name, source, theirs = CASES[case]
    values = make()
    both = {
        "floeberg": lambda: _native.transform(name, source, values),
        "pyiceberg-core": lambda: theirs(values),
    }
    run = both.pop(contender)
    expected = both.popitem()[1]().view(pa.int32())
    measure(job, contender, run, check=lambda got: got.view(pa.int32()).equals(expected), rounds=9)
