"""A command's input and output files."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ._options import READING, among

if TYPE_CHECKING:
    from anndata import AnnData


def input_files(source: Path, options: dict[str, Any]) -> dict[str, Path]:
    """By what a page calls them."""
    sheets = {"Sample sheet": "sample_sheet", "Feature sheet": "feature_sheet"}
    return {"Data": source} | {role: options[key] for role, key in sheets.items() if key in options}


def check_outputs(
    outputs: Iterable[Path | None], inputs: Iterable[Path | None], overwrite: bool
) -> None:
    """Refuse, before any work, output that could not be written or would cost the user a file."""
    from eelm_bio.io._paths import check_target, existing

    sources = [existing(path) for path in inputs if path is not None]
    targets = [path for path in outputs if path is not None]
    for at, target in enumerate(targets):
        for source in sources:
            if _overlap(source, target):
                raise ValueError(f"{target} would change the input {source}. Choose another name.")
        if any(_overlap(target, other) for other in targets[:at]):
            raise ValueError(f"Two outputs would go to {target}. Choose another name for one.")
        check_target(target)
        if target.exists() and not overwrite:
            raise FileExistsError(f"{target} exists. Choose another name, or pass --overwrite.")


def _overlap(first: Path, second: Path) -> bool:
    """The same file under any name, or a store and something inside it."""
    first, second = first.resolve(), second.resolve()
    linked = first.exists() and second.exists() and first.samefile(second)
    return linked or first.is_relative_to(second) or second.is_relative_to(first)


def load(source: Path, options: dict[str, Any]) -> "AnnData":
    """Read the input and say what it holds. Takes the reader's arguments out of `options`."""
    return load_described(source, options)[0]


def load_described(
    source: Path, options: dict[str, Any], roll_up: bool = False
) -> "tuple[AnnData, str]":
    """Like `load`, with the lines that it has said."""
    from eelm_bio.io._read import add_feature_names, read_and_describe
    from eelm_bio.io.text.options import ReadOptions

    typed = {name: options.pop(name) for name in READING if name in options}
    sheet, name = typed.pop("sample_sheet", None), typed.pop("name", None)
    if roll_up:
        from eelm_bio.pp._reports import read_rolled_up

        settings = among(options, "scale", "missing_values", "n_jobs")
        adata, said = read_rolled_up(source, ReadOptions.of(**typed), sheet, name, **settings)
    else:
        adata, said, _ = read_and_describe(source, ReadOptions.of(**typed), sheet, name)
    named_by = options.pop("feature_sheet", None)
    said += add_feature_names(adata, named_by, typed.get("encoding", "utf-8"))
    click.echo(said)
    return adata, said


def say_written(paths: Iterable[Path | None]) -> None:
    click.echo("Wrote " + ", ".join(str(path) for path in paths if path is not None))
