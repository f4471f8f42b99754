"""Run the tests that touch each dependency, with its newest release or with its declared floor.

Usage: python .ci/dependencies.py {newest,floors} [PYTEST_ARGUMENT...]

The dependencies and their floors are those of pyproject.toml, extras included. The environments use
the extension module that `make build` has put in `python/`, which works on every Python version.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib  # pytest depends on it before Python 3.11.

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.servers.environments import python_with, resolved, without_this_environment  # noqa: E402
from tests.servers.process import conda_programs  # noqa: E402
from tests.support import tpch  # noqa: E402

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PYTHONS = {"newest": "3.14", "floors": PROJECT["project"]["requires-python"].removeprefix(">=")}

# The paths under tests/ for each dependency. The jobs refuse to run while one has no entry.
TESTS = {
    "azure-identity": ["catalog/test_cloud_logins.py"],
    "boto3": ["catalog/test_rest_sigv4.py", "storage/test_s3_client.py"],
    "chardet": ["load/test_encoding.py"],
    "daft": ["pyiceberg_scripts/test_methods.py"],
    "deltalake": ["adopt"],
    "duckdb": ["engines", "sql", "cli", "load/test_inputs.py", "operations/merge"],
    "google-auth": ["catalog/test_cloud_logins.py"],
    "httpx": ["catalog/test_rest_protocol.py"],
    "hudi": ["adopt"],
    "msgspec": ["spec/test_metadata.py", "spec/test_schema.py", "compatibility"],
    "pandas": ["load/test_inputs.py", "scan/test_time_travel.py"],
    "polars": ["engines", "load/test_inputs.py"],
    "prometheus-client": [],
    "psycopg": [],
    "pure-sasl": [],
    "pyarrow": [
        "convert",
        "load",
        "adopt",
        "scan/test_columns.py",
        "scan/test_v3.py",
        "test_docs.py",
    ],
    "pyiceberg": ["pyiceberg_scripts/test_methods.py", "pyiceberg_scripts/test_expressions.py"],
    "pyyaml": ["catalog/test_config.py"],
    "ray": [],
    "rich": ["cli"],
    "sqlalchemy": ["catalog/test_contract.py", "api/test_catalog.py"],
    "sqlglot": ["sql", "catalog/test_views.py", "catalog/test_views_in_spark.py"],
    "thrift": [],
    "typer": ["cli"],
    "uvicorn": ["server/test_protocol.py"],
}
# The tests above run without those marked `servers`. These run with their servers.
SERVER_TESTS = {
    "boto3": ["catalog/test_glue.py"],
    "prometheus-client": ["server/test_command.py"],
    "psycopg": ["catalog/test_postgres.py"],
    "ray": ["engines/test_ray.py"],
    "thrift": ["catalog/test_hive.py"],
    "uvicorn": ["server/test_command.py"],
}

# What a job leaves out, and why. Each is a dependency, or the start of tests' ids under tests/.
_KERBEROS = {"pure-sasl": "the tests have no Kerberos server"}
LEFT_OUT = {
    "newest": _KERBEROS,
    "floors": _KERBEROS
    | {
        "deltalake": "it needs Python 3.11; `make test` runs with it",
        "ray": "Ray has no wheel for Python 3.10; `make test-all` runs its floor on a later Python",
        'engines/test_pruning.py::test_polars[[(col("price")) == (10)]': (
            "old Polars does not cast the integer to a decimal, so the filter prunes nothing"
        ),
        "adopt/test_add_files.py::test_the_row_numbers_of_pandas_are_no_column": (
            "DuckDB 1.5.0, which checks the result, refuses a file with an unmapped column"
        ),
    },
}


def declared():
    """Each dependency's requirement, by its name."""
    project = PROJECT["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    return {(found := Requirement(text)).name: found for group in groups for text in group}


def newest_pins(requirements, python):
    """What pip itself would install today."""
    command = [python, "-m", "pip", "install", "--quiet", "--dry-run", "--ignore-installed"]
    command += ["--report", "-", *map(str, requirements)]
    report = json.loads(subprocess.check_output(command, env=without_this_environment()))
    return [
        f"{each['metadata']['name']}=={each['metadata']['version']}" for each in report["install"]
    ]


def floor_pins(requirements, python):
    """Each floor, with the newest of what it needs. Fails if the floors cannot be had together."""
    floors = [str(requirement).replace(">=", "==") for requirement in requirements]
    # The oldest pandas was built for NumPy 1, and does not say so.
    return resolved([*floors, "numpy<2"], python)


def tools(pins):
    """What the tests themselves need. DuckDB's extensions must be of DuckDB's own version."""
    duckdb = next(pin for pin in pins if pin.startswith("duckdb==")).removeprefix("duckdb==")
    group = [each for each in PROJECT["dependency-groups"]["test"] if isinstance(each, str)]
    found = [each for each in group if not each.startswith(("duckdb", "deltalake"))]
    found += [f"duckdb-extension-{name}<={duckdb}" for name in ("avro", "iceberg")]
    return [*found, "flask", "flask-cors", "moto[glue,s3,sts]"]


def main(job, *pytest_arguments):
    requirements, left_out = declared(), LEFT_OUT[job]
    if unmatched := requirements.keys() ^ TESTS.keys():
        sys.exit(f"TESTS in {__file__} and pyproject.toml disagree on {sorted(unmatched)}")
    names = [name for name in requirements if name not in left_out]

    base = conda_programs(f"python={PYTHONS[job]}") / "python"
    resolve = newest_pins if job == "newest" else floor_pins
    pins = resolve([requirements[name] for name in names], base)
    # As overrides, the pins also hold against a test tool that asks for another release.
    python = python_with(job, [*pins, *tools(pins)], python=base, overrides=pins)
    print(f"Python {PYTHONS[job]} with", *(p for p in pins if p.split("==")[0].lower() in names))
    for name, reason in left_out.items():
        print(f"Left out: {name}, because {reason}")

    def run_pytest(tests, *options):
        paths = sorted({f"tests/{path}" for name in names for path in tests.get(name, [])})
        options += tuple(f"--deselect=tests/{name}" for name in left_out if name not in TESTS)
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        command = [python, "-m", "pytest", *paths, *options, *pytest_arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode

    tpch.queries()  # Only this environment is sure to have the extension that holds them.
    sys.stdout.flush()
    quick = run_pytest(TESTS, "-m", "not servers", "--numprocesses=auto", "--maxprocesses=4")
    sys.exit(run_pytest(SERVER_TESTS, "-m", "servers") or quick)


if __name__ == "__main__":
    if sys.argv[1:2] not in (["newest"], ["floors"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
