"""Install floeberg into a new environment outside the checkout, and run the main job there.

Its argument is what pip is given: a wheel, an sdist, or a `git+file://` URL.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ORDERS = "id,ts,price\n1,2024-03-04 10:00,9.5\n2,2024-03-05 11:00,4\n3,2024-03-06 12:00,7\n"
MAIN_JOB = """
import importlib.resources, sys
import floeberg as fb

assert fb.__file__.startswith(sys.prefix), fb.__file__
assert all((importlib.resources.files(fb) / name).is_file() for name in ["py.typed", "_native.pyi"])
table = fb.load_catalog(warehouse="lake").load_table("shop.orders")
table.upsert([{"id": 2, "price": 4.5}], join_cols=["id"])
scan = table.scan("ts >= '2024-03-05' AND ts < '2024-03-06'", ["id", "price"])
assert scan.to_arrow().to_pylist() == [{"id": 2, "price": 4.5}]
assert len(scan.plan_files()) == 1
print("floeberg", fb.__version__, "is installed and works")
"""


def main(source: str) -> None:
    if os.path.exists(source):
        source = os.path.abspath(source)
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        venv.create(folder / "env", with_pip=True)
        programs = folder / "env" / ("Scripts" if os.name == "nt" else "bin")

        def run(program: str, *arguments: str) -> None:
            subprocess.run(
                [programs / program, *arguments], cwd=folder, env=environment, check=True
            )

        run("python", "-m", "pip", "install", "--quiet", source)
        (folder / "orders.csv").write_text(ORDERS)
        load = ["load", "shop.orders", "orders.csv", "--partition-by", "day(ts)"]
        run("floeberg", *load, "--warehouse", "lake")
        run("python", "-c", MAIN_JOB)


if __name__ == "__main__":
    main(*sys.argv[1:])
