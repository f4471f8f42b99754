"""Random batches of changes, and a dict that applies them one at a time."""

import pyarrow as pa

SCHEMA = {"id": "long", "tag": "string", "part": "int", "v": "string", "seq": "long"}
_ARROW = pa.schema(
    {"id": pa.int64(), "tag": pa.string(), "part": pa.int32(), "v": pa.string(), "seq": pa.int64()}
)
TAGS = [None, "", "a", "a\0", "seven b", "eight by", "a tag that is too long to be stored whole"]


def random_batch(dice, order_by, size=30):
    """Dicts that may lack columns. `arrival` is a column that orders them but is not stored."""
    batch = []
    for _ in range(dice.randint(1, size)):
        values = {"part": dice.randrange(3), "v": dice.choice([None, str(dice.random())])}
        change = {"op": dice.choice("cuuUd"), "id": dice.randint(-2, 2), "tag": dice.choice(TAGS)}
        change |= {name: value for name, value in values.items() if dice.random() < 0.8}
        batch.append(change | {order_by or "seq": dice.randrange(20)})
    return batch


class Model:
    def __init__(self, order_by):
        self.order_by, self.stored = order_by, {}

    def apply(self, batch):
        """Returns the numbers of keys that were updated, inserted and deleted."""
        before, touched = dict(self.stored), set()
        for change in sorted(batch, key=lambda c: c[self.order_by]) if self.order_by else batch:
            key = change["id"], change["tag"]
            if self.order_by == "seq" and key in before and change["seq"] < before[key]["seq"]:
                continue
            touched.add(key)
            if change["op"] == "d":
                self.stored.pop(key, None)
            else:
                self.stored[key] = self.stored.get(key, {}) | change
        kinds = [(key in before, key in self.stored) for key in touched]
        return tuple(map(kinds.count, [(True, True), (False, True), (True, False)]))

    def rows(self):
        return pa.Table.from_pylist([*self.stored.values()], _ARROW)
