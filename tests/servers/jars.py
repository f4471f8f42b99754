"""Maven artifacts for the tests, fetched by `mvn` once and kept under `.cache/`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

CACHE = Path(__file__).resolve().parents[2] / ".cache"
ICEBERG_VERSION = "1.12.0"
SQLITE_JDBC = "org.xerial:sqlite-jdbc:3.50.3.0"
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def jars(*coordinates, transitive=False, exclude=()):
    """The paths of these artifacts, each spelled `group:artifact:version[:classifier]`.

    With `transitive`, also all that they need at run time, but for the `group:artifact` patterns
    in `exclude`, in which `*` stands for a whole part.
    """
    pom = _pom(coordinates, exclude if transitive else ["*:*"])
    with _cached("jars", pom.encode()) as (folder, missing):
        if missing:
            (folder / "pom.xml").write_text(pom)
            options = ["-DoutputDirectory=lib", "-DincludeScope=runtime", "-Dmdep.prependGroupId"]
            repository = f"-Dmaven.repo.local={CACHE / 'maven'}"
            _run(["mvn", "--batch-mode", "--quiet", repository, _COPY_GOAL, *options], folder)
    return sorted((folder / "lib").glob("*.jar"))


def compiled(source, libraries):
    """The folder of classes that `javac` makes of one source file."""
    against = classpath(libraries)
    with _cached("classes", Path(source).read_bytes() + against.encode()) as (folder, missing):
        if missing:
            _run(["javac", "-proc:none", "-cp", against, "-d", ".", str(source)], folder)
    return folder


def classpath(paths):
    return os.pathsep.join(map(str, paths))


@contextmanager
def _cached(kind, key):
    """A folder for `key`, and whether it has yet to be filled. One process fills it."""
    folder = CACHE / kind / hashlib.sha256(key).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder, not (folder / "complete").exists()
        (folder / "complete").touch()


def _run(command, folder):
    if shutil.which(command[0]) is None:
        raise RuntimeError(f"`{command[0]}` is not on the PATH: install Maven and a JDK 17 or 21")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed in {folder}:\n{done.stdout}{done.stderr}")


def _elements(names, spelled):
    pairs = zip(names, spelled.split(":"), strict=False)
    return "".join(f"<{name}>{escape(value)}</{name}>" for name, value in pairs)


def _pom(coordinates, exclude):
    names = ["groupId", "artifactId", "version", "classifier"]
    exclusions = "".join(f"<exclusion>{_elements(names, e)}</exclusion>" for e in exclude)
    dependencies = "".join(
        f"<dependency>{_elements(names, c)}<exclusions>{exclusions}</exclusions></dependency>\n"
        for c in coordinates
    )
    return (
        f"<project><modelVersion>4.0.0</modelVersion>{_elements(names, 'floeberg:tests:0')}\n"
        f"<dependencies>\n{dependencies}</dependencies></project>\n"
    )
