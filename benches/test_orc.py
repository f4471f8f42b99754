"""Reading all of TPC-H's lineitem from six ORC files, which pyarrow wrote and floeberg adopted.

pyarrow gets the list of files, and reads them on a thread for each core. The memory is that
of a scan whose batches are dropped as they arrive.
"""

import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.orc
import pytest

import floeberg as fb
from benches.harness import Faster, Job
from benches.test_lineitem import expected, fingerprint, lineitem, scale  # noqa: F401

FILES = 6
CODECS = ["zlib", "snappy", "zstd"]


@functools.cache
def job(codec, scale):  # noqa: F811
    target = Faster("floeberg", than="pyarrow.orc", times=0.8)
    return Job(f"Read lineitem, scale {scale:g}, from ORC with {codec}", target)


@pytest.fixture(scope="module")
def written(lineitem, tmp_path_factory):  # noqa: F811
    """For a codec, the table's metadata file and its data files."""
    catalog = fb.load_catalog(warehouse=tmp_path_factory.mktemp("warehouse"))

    @functools.cache
    def compressed(codec):
        folder, rows = tmp_path_factory.mktemp(codec), len(lineitem) // FILES + 1
        paths = [str(folder / f"{n}.orc") for n in range(FILES)]
        for n, path in enumerate(paths):
            # These are the defaults of the Java writer, which most ORC files come from.
            options = {"dictionary_key_size_threshold": 0.8, "compression_block_size": 256 << 10}
            part = lineitem.slice(n * rows, rows)
            pyarrow.orc.write_table(part, path, compression=codec, **options)
        return catalog.add_files(f"db.{codec}", paths).metadata_location, paths

    return compressed


def with_floeberg(metadata, _):
    fb.clear_cache()
    return fb.open_table(metadata).scan().to_arrow()


def with_pyarrow(_, paths):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return pa.concat_tables(pool.map(pyarrow.orc.read_table, paths))


READERS = {"floeberg": with_floeberg, "pyarrow.orc": with_pyarrow}


def count_streamed(metadata):
    return sum(map(len, fb.open_table(metadata).scan().to_arrow_batch_reader()))


@pytest.mark.parametrize("contender", READERS)
@pytest.mark.parametrize("codec", CODECS)
def test_read_all(measure, measure_memory, written, expected, scale, codec, contender):  # noqa: F811
    work, (metadata, paths) = job(codec, scale), written(codec)
    measure(
        work,
        contender,
        lambda: READERS[contender](metadata, paths),
        check=lambda rows: fingerprint(rows) == expected,
        warmup=1,
    )
    if contender == "floeberg":
        measure_memory(work, contender, count_streamed, metadata, expect=expected[0])
