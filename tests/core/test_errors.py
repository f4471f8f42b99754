"""The fields of the core's errors reach Python as attributes of the exception."""

import os
import pickle
from pathlib import Path

import pytest

import floeberg as fb


def fields_of(error):
    return error.file, error.column, error.position


def data_file(table):
    (task,) = table.scan().plan_files()
    return task.file.file_path


def raised(kind, action):
    with pytest.raises(kind) as caught:
        action()
    return caught.value


def test_a_syntax_error_has_its_position(table):
    error = raised(fb.FilterError, lambda: table.scan("'é' = v and ) x").to_arrow())
    assert fields_of(error) == (None, None, 13)
    assert str(error).endswith(', at position 13 of the filter: ") x"')


def test_an_unknown_column_is_named(table):
    error = raised(fb.FilterError, lambda: table.scan("id > 1 and idd < 3").to_arrow())
    assert fields_of(error) == (None, "idd", 12)
    error = raised(fb.SchemaError, lambda: table.scan(selected_fields=["idd"]).to_arrow())
    assert fields_of(error) == (None, "idd", None)


def test_a_missing_file_is_named(table):
    path = data_file(table).removeprefix("file://")
    os.unlink(path)
    error = raised(fb.NoSuchFileError, table.scan().to_arrow)
    assert fields_of(error) == (path, None, None)
    assert str(error) == f"cannot read {path}: it does not exist"


def test_a_damaged_column_is_named_with_its_file_and_survives_pickling(table):
    location = data_file(table)
    path = Path(location.removeprefix("file://"))
    data = bytearray(path.read_bytes())
    data[5] ^= 1  # The first page header follows the four magic bytes.
    path.write_bytes(data)
    error = raised(fb.CorruptFileError, table.scan().to_arrow)
    assert fields_of(error) == (location, "id", None)
    assert str(error).startswith(f"{location} is damaged: ")
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), fields_of(copy)) == (type(error), str(error), fields_of(error))


def test_the_fields_are_none_where_unknown(catalog):
    error = raised(fb.NoSuchTableError, lambda: catalog.load_table("db.missing"))
    assert fields_of(error) == (None, None, None)


@pytest.mark.parametrize(
    "location", ["nope://key:hunter2@b/t", "nope://key:a/hunter2@b/t", "nope://b/t?sig=hunter2"]
)
def test_the_file_holds_no_secret(location):
    error = raised(fb.UnsupportedError, lambda: fb._native.Storage({}).read(location))
    assert error.file.startswith("nope://")
    assert b"hunter2" not in pickle.dumps(error)


def test_errors_that_python_raises_name_their_file_and_column_too(table, save):
    path = save("id,v\nx,new\n")
    for call, file, column in [
        (lambda: table.append([{"id": "x"}]), None, "id"),
        (lambda: table.append([{"id": 4, "other": 1}]), None, "other"),
        (lambda: table.append(path), str(path), "id"),
        (lambda: table.append(path.with_name("no.csv")), str(path.with_name("no.csv")), None),
        (lambda: table.update({"zz": 1}), None, "zz"),
        (
            lambda: fb.open_table(save("{", "v1.metadata.json")),
            f"{path.parent}/v1.metadata.json",
            None,
        ),
    ]:
        with pytest.raises(fb.FloebergError) as raised:
            call()
        assert (raised.value.file, raised.value.column) == (file, column)
