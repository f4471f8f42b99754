"""Makes a provider of any frame, which a query can then read as often as it needs."""

import mmap
import tempfile

import pyarrow as pa

from floeberg.convert.frames import frame_reader, is_instance
from floeberg.convert.python_values import array_of
from floeberg.engines.provider import FrameProvider
from floeberg.scan.changes import Changes

_MOST_BYTES_IN_MEMORY = 64 * 2**20


def frame_provider(name: str, frame: object) -> FrameProvider | None:
    """Returns None if the object is not a frame. A stream is read to its end at once."""
    if isinstance(frame, list) and frame and all(isinstance(row, dict) for row in frame):
        frame = pa.table(pa.RecordBatch.from_struct_array(array_of(frame, pa.null(), name)))
    if (reader := frame_reader(frame, ())) is None:
        return None
    if is_instance(frame, "polars", "DataFrame") or is_instance(frame, "pandas", "DataFrame"):
        return FrameProvider(name, reader.read_all())
    if isinstance(frame, pa.Table | pa.RecordBatch | dict):
        return FrameProvider(name, reader.read_all())
    if isinstance(frame, Changes) or is_instance(frame, "pyarrow.dataset", "Dataset"):
        return FrameProvider(name, lambda: frame_reader(frame, ()), reader.schema)
    return FrameProvider(name, _kept(reader))


def _kept(reader: pa.RecordBatchReader) -> pa.Table:
    """The rows of a stream. If they are many, they are mapped from a temporary file."""
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        if (size := size + batch.get_total_buffer_size()) > _MOST_BYTES_IN_MEMORY:
            break
    else:
        return pa.Table.from_batches(batches, reader.schema)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, reader.schema) as writer:
            for source in (batches, reader):
                for batch in source:
                    writer.write_batch(batch)
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
