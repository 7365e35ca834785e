"""The commands' options: their defaults, their choices, and their spelling in a message."""

import inspect
import re
import shlex

import click
import numpy as np
import pytest
from click.testing import CliRunner

import eelm_bio as eb
from eelm_bio._core.values import SCALES
from eelm_bio._runtime.messages import option, options, speaking
from eelm_bio.cli import main
from eelm_bio.cli._console import ShellDialect

FUNCTIONS = {
    "impute": "pp.eelm_impute",
    "test": "tl.differential_test",
    "classify": "tl.aslfn_classify",
    "predict": "tl.aslfn_predict",
    "compare": "tl.compare_imputers",
}


@pytest.mark.parametrize("command", FUNCTIONS)
def test_the_defaults_in_the_help_are_the_functions(command):
    module, name = FUNCTIONS[command].split(".")
    parameters = inspect.signature(getattr(getattr(eb, module), name)).parameters
    for flag in main.commands[command].params:
        stated = re.search(r"\[default: (\S+)\]", getattr(flag, "help", None) or "")
        if stated and flag.name in parameters:
            default = parameters[flag.name].default
            spellings = ("true", "on") if default is True else (str(default).removesuffix(".0"),)
            assert stated[1] in spellings, flag.name


@pytest.mark.parametrize("command", ["impute", "test", "classify", "compare"])
def test_every_command_offers_every_scale(command):
    (flag,) = [each for each in main.commands[command].params if each.name == "scale"]
    assert set(flag.type.choices) == {"auto", *SCALES}


def test_only_typed_options_are_passed_on(monkeypatch):
    passed = {}
    monkeypatch.setattr(main.commands["predict"], "callback", lambda **typed: passed.update(typed))
    CliRunner().invoke(main, "predict a b c --min-overlap 0")
    assert passed.keys() == {"model", "source", "target", "min_overlap"}


@pytest.mark.parametrize(
    ("command", "typed"),
    [
        ("impute", {"missing_values": (0.0, -np.inf), "bounds": (-1.5, np.inf), "rng": 3}),
        ("impute", {"na_values": ("it's", '$(x) `y` "z" \\', "-"), "sep": "\t", "pad_rows": True}),
        ("test", {"groupby": "a=1, b", "normalize": False, "batch_key": False}),
        ("predict", {"check_scale": False, "new_cohort": True, "min_overlap": 0.25}),
    ],
)
def test_a_remedy_can_be_pasted(command, typed):
    command = main.commands[command]
    with speaking(ShellDialect(command)):
        words = shlex.split(options(**typed))
        assert option("layer") == "--layer"
    paths = ["path" for each in command.params if isinstance(each, click.Argument)]
    parsed = command.make_context(command.name, [*paths, *words]).params
    assert {name: parsed[name] for name in typed} == typed
