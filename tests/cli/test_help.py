import re

import pytest
import typer
from typer.testing import CliRunner

from floeberg.cli.app import program

COMMANDS = typer.main.get_command(program()).commands


def help_of(*command):
    result = CliRunner().invoke(program(), [*command, "--help"], prog_name="floeberg")
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize(
    ("command", "usage"),
    [
        ("load", "floeberg load [OPTIONS] TABLE FILE..."),
        ("maintain", "floeberg maintain [OPTIONS] TABLE [STEP]"),
        ("changes", "floeberg changes [OPTIONS] TABLE [FROM] [TO]"),
    ],
)
def test_usage_has_the_usual_form(command, usage):
    assert help_of(command).splitlines()[0] == f"Usage: {usage}"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_described_and_only_those_with_a_value_show_one(command):
    text = help_of(command)
    assert not re.search(r"<\w+.*>|[{}]|\bNone\b", text)
    for option in COMMANDS[command].params:
        if option.param_type_name == "option":
            value = "" if option.is_flag else r" [A-Z]\S*"
            assert re.search(rf"^ +(-\w, )?{max(option.opts, key=len)}{value}  +\w", text, re.M)


def test_the_program_lists_every_command():
    assert re.findall(r"^  ([a-z]+)  ", help_of(), re.M) == [*COMMANDS]
