"""Iceberg's REST Compatibility Kit, and requests that schemathesis draws from the OpenAPI file."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import floeberg as fb
from tests.servers.environments import python_with, without_this_environment
from tests.servers.jars import ICEBERG_VERSION, classpath, jars
from tests.servers.jvm import hadoop
from tests.servers.served import served_process

pytestmark = pytest.mark.servers
_KIT = "org.apache.iceberg:iceberg-open-api:1.11.0"


def test_the_compatibility_kit(tmp_path):
    iceberg = [f"org.apache.iceberg:iceberg-{name}:{ICEBERG_VERSION}" for name in ("core", "api")]
    libraries = jars(
        *iceberg,
        *(f"{each}:tests" for each in iceberg),
        "org.assertj:assertj-core:3.27.6",
        "org.awaitility:awaitility:4.3.0",
        "org.junit.platform:junit-platform-console:1.14.1",
        "org.junit.jupiter:junit-jupiter:5.14.1",
        transitive=True,
    )
    libraries += jars(f"{_KIT}:tests", f"{_KIT}:test-fixtures") + hadoop()
    suites = [
        f"--select-class=org.apache.iceberg.rest.RESTCompatibilityKit{n}CatalogTests"
        for n in ("", "View")
    ]
    # The kit chooses locations of its own under /tmp.
    with served_process(
        tmp_path, "--allow-location", "/tmp", "--allow-location", tmp_path
    ) as server:
        settings = ["-Drck.local=false", f"-Duri={server.uri}", f"-Djava.io.tmpdir={tmp_path}"]
        # By default the kit expects namespaces to appear by themselves, which the spec does not.
        settings.append("-Drck.requires-namespace-create=true")
        java = ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath(libraries), *settings]
        launcher = ["org.junit.platform.console.ConsoleLauncher", "execute", "--details=summary"]
        done = subprocess.run(
            [*java, *launcher, *suites], cwd=tmp_path, capture_output=True, text=True
        )
    assert done.returncode == 0, done.stdout
    assert int(re.search(r"(\d+) tests successful", done.stdout)[1]) >= 144


def test_no_generated_request_makes_the_server_fail(tmp_path):
    if not (description := os.environ.get("FLOEBERG_TEST_OPENAPI")):
        pytest.skip("FLOEBERG_TEST_OPENAPI names no file")
    catalog = fb.load_catalog(warehouse=tmp_path / "lake")
    catalog.write("db.t", {"id": [1]}, partition_by="bucket(2, id)")
    catalog.create_view("db.v", "SELECT id FROM db.t")
    # The server has no prefix. Most generated names would miss, so some runs fix them.
    spec = yaml.safe_load(Path(description).read_text().replace("/{prefix}/", "/"))
    for path in spec["paths"].values():
        path["parameters"] = [p for p in path.get("parameters", []) if "prefix" not in str(p)]
    (tmp_path / "api.yaml").write_text(yaml.safe_dump(spec))
    program = python_with("schemathesis", ["schemathesis"]).with_name("schemathesis")
    fixed = '[parameters]\nnamespace = "db"\ntable = "t"\nview = "v"'
    keep = ["--exclude-method=DELETE", "--exclude-path-regex=unregister"]
    with served_process(tmp_path) as server:
        for config, options in (fixed, keep), ("", []):
            (tmp_path / "schemathesis.toml").write_text(config)
            options += [
                "--checks=not_a_server_error",
                "--seed=0",
                "--max-examples=30",
                "--phases=examples,fuzzing",
            ]
            command = [
                program,
                "run",
                "api.yaml",
                "--url",
                server.uri,
                "--suppress-health-check=all",
                *options,
            ]
            done = subprocess.run(
                command,
                cwd=tmp_path,
                env=without_this_environment(),
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout
