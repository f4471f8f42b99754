"""A process that streams a seeded source into a table, and a way to kill it at random moments."""

import random
import subprocess
import sys
import time

import pyarrow as pa

import floeberg as fb

KEYS = 2000
SCHEMA = {"id": "long", "part": "int", "v": "string"}


def batch(number):
    """The source's batch with this number, as a list of changes."""
    dice = random.Random(number)
    keys = [dice.randrange(KEYS) for _ in range(dice.randint(1, 60))]
    return [
        {"op": dice.choice("cuuud"), "id": key, "part": dice.randrange(2), "v": f"{number}.{at}"}
        for at, key in enumerate(keys)
    ]


class Source:
    """What the source holds after each batch, worked out with a dict."""

    def __init__(self):
        self._rows, self._reached = {}, 0

    def rows_at(self, checkpoint):
        assert checkpoint >= self._reached, "the checkpoint went back"
        for number in range(self._reached + 1, checkpoint + 1):
            for change in batch(number):
                if change.pop("op") == "d":
                    self._rows.pop(change["id"], None)
                else:
                    self._rows[change["id"]] = change
        self._reached = checkpoint
        types = pa.schema({"id": pa.int64(), "part": pa.int32(), "v": pa.string()})
        return pa.Table.from_pylist([*self._rows.values()], types)


def kill_repeatedly(catalog, warehouse, name, kills, *, longest=1.0):
    """After each kill, yield the table and the rows that it should have."""
    source, dice = Source(), random.Random(name)
    for _ in range(kills):
        command = [sys.executable, "-m", __name__, str(warehouse), name]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            acknowledged = int(child.stdout.readline())
            time.sleep(dice.random() * longest)
            assert child.poll() is None, "the stream failed"
            child.kill()
            acknowledged = max([acknowledged, *map(int, child.stdout.read().split())])
        table = catalog.load_table(name)
        assert table.checkpoints()["source"] >= acknowledged, "a flushed batch was lost"
        yield table, source.rows_at(table.checkpoints()["source"])


def _stream_forever(warehouse, name):
    table = fb.load_catalog(warehouse=warehouse).load_table(name)
    # It starts a little too early, as a source with at-least-once delivery would.
    start = max(table.checkpoints().get("source", 0) - 3, 0) + 1
    with table.stream("id", op="op", commit_every=0.005, retain_last=5) as stream:
        for number in range(start, sys.maxsize):
            stream.write(batch(number), checkpoint={"source": number})
            if number == start or number % 7 == 0:
                stream.flush()
                print(number, flush=True)


if __name__ == "__main__":
    _stream_forever(*sys.argv[1:])
