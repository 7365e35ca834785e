"""Outputs that change together, or not at all.

Each output is drafted in a hidden ``.eelm-bio-*.partial`` folder beside its target. When all are
complete, the old files move into those folders and the drafts move out. Every step is a rename,
which needs no room on the disk and can be undone.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_UNCHANGED = "Nothing was changed."


@dataclass
class _Change:
    """A target that is to be replaced by a draft, or removed if there is none."""

    name: str  # As the user gave it.
    target: Path
    folder: Path
    draft: Path | None
    arriving: bool = False  # The draft's rename has begun.
    final: bool = False  # All changes took effect, so the old file can go.

    @property
    def old(self) -> Path:
        return self.folder / f"old{self.target.suffix}"

    @property
    def has_arrived(self) -> bool:
        return self.arriving and self.draft is not None and not self.draft.exists()


# A context variable, so that threads that write at the same time do not share a fate.
_pending: ContextVar[list[_Change] | None] = ContextVar("pending", default=None)


@contextmanager
def together() -> Iterator[None]:
    """Let every `replacing` and `remove` within take effect at the end, or none on any failure.

    Until the outermost block ends, each path still holds its old content: read an output back,
    and say that it was written, only after that. A block that fails takes back its own changes
    and leaves those of the blocks around it pending.
    """
    outer = _pending.get()
    changes: list[_Change] = []
    token = _pending.set(changes)
    try:
        yield
        if outer is None:
            # Of several changes to one target, the last counts.
            _commit(list({change.target: change for change in changes}.values()))
        else:
            outer.extend(changes)
            changes = []
    finally:
        _pending.reset(token)
        for change in changes:
            if change.final or not os.path.lexists(change.old):
                shutil.rmtree(change.folder, ignore_errors=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a free path for a file or folder, which becomes `path` on success.

    The yielded path ends like `path`, for writers that choose a format by the ending. What is
    replaced passes its permissions on, so a private file stays private.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise FileExistsError(f"Cannot write {path}: it is a device or a pipe. Name a file.")
    with together(), _reported(f"write {path}"):
        change = _note(path, target)
        change.draft = draft = change.folder / f"new{''.join(Path(path).suffixes[-2:])}"
        yield draft
        if target.exists():
            if target.is_dir() != draft.is_dir():
                kind = "folder" if target.is_dir() else "file"
                raise FileExistsError(f"Cannot write {path}: a {kind} of that name is in the way.")
            draft.chmod(target.stat().st_mode)


def remove(path: str | os.PathLike[str]) -> None:
    """Delete a file, if it exists. Of a link, only the link goes."""
    with together(), _reported(f"remove {path}"):
        _note(path, Path(path).parent.resolve() / Path(path).name)


def _note(path: str | os.PathLike[str], target: Path) -> _Change:
    changes = _pending.get()
    assert changes is not None
    folder = tempfile.mkdtemp(prefix=".eelm-bio-", suffix=".partial", dir=target.parent)
    changes.append(_Change(str(path), target, Path(folder), None))
    return changes[-1]


@contextmanager
def _reported(action: str) -> Iterator[None]:
    """Name the user's path in an error of the system, in place of the draft's."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise _failure(error, action, _UNCHANGED) from error


def _failure(error: OSError, action: str, outcome: str) -> OSError:
    reason = os.strerror(error.errno) if error.errno else str(error)
    if isinstance(error, PermissionError):
        reason += ". If it is open in another program, such as Excel, close it"
    failure = type(error)(f"Cannot {action}: {reason}. {outcome}")
    failure.errno = error.errno
    return failure


def _commit(changes: list[_Change]) -> None:
    """The first output leaves first and arrives last.

    So even a killed process leaves no old file beside a new one, and no table without its mask.
    """
    if len(changes) == 1 and (draft := changes[0].draft) and not draft.is_dir():
        with _reported(f"write {changes[0].name}"):
            draft.replace(changes[0].target)
        return
    try:
        for change in changes:
            if os.path.lexists(change.target):
                change.target.replace(change.old)
        for change in reversed(changes):
            if change.draft is not None:
                change.arriving = True
                change.draft.replace(change.target)
    except BaseException as error:
        outcome = _roll_back(changes)
        if isinstance(error, OSError):
            verb = "remove" if change.draft is None else "write"
            raise _failure(error, f"{verb} {change.name}", outcome) from error
        if outcome != _UNCHANGED:
            raise OSError(f"Writing was interrupted. {outcome}") from error
        raise
    for change in changes:
        change.final = True


def _roll_back(changes: list[_Change]) -> str:
    """Undo the renames that the disk shows, in reverse, and say what that leaves."""
    # It stops at a failure, since going on would put an old table beside a new mask.
    with suppress(OSError):
        for change in changes:
            if change.draft is not None and change.has_arrived:
                change.target.replace(change.draft)
        for change in reversed(changes):
            if os.path.lexists(change.old):
                change.old.replace(change.target)
    left = [f"{each.name} is new" for each in changes if each.has_arrived]
    left += [f"the old {each.name} is {each.old}" for each in changes if os.path.lexists(each.old)]
    return f"Nor could all be put back: {'; '.join(left)}." if left else _UNCHANGED
