"""Each run of a job finds its `update()` outputs as the first run did, however that one ended.

Snakemake's own backup is gone once the rule has finished, and is overwritten by the next start.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path


def keep_or_restore(store: str, paths: Sequence[str], backups: Sequence[str]) -> None:
    """On the node, before the rule. The first run keeps a copy of each path in `store`, and later ones put it back."""
    if os.path.isdir(store):
        restore(store, paths)
    else:
        draft = Path(f"{store}.{os.urandom(4).hex()}")
        draft.mkdir(mode=0o700)
        for number, path in enumerate(paths):
            _copy(Path(path), draft / str(number))
        draft.rename(store)
    # Snakemake cannot copy a directory over the backup that a killed run left.
    for backup in backups:
        _remove(Path(backup))


def restore(store: str, paths: Sequence[str]) -> None:
    for number, path in enumerate(map(Path, paths)):
        kept = Path(store, str(number))
        # A file is written in place, as the rule does it, so that links to it stay good.
        if not (kept.is_file() and path.is_file()):
            _remove(path)
        _copy(kept, path)


def hand_back(store: str, paths: Sequence[str], backups: Sequence[str]) -> None:
    """On the leader, after a failure. Snakemake then restores its backups, and deletes any output that has none."""
    if os.path.isdir(store):
        restore(store, paths)
    for path, backup in zip(paths, backups, strict=False):
        _remove(Path(backup))
        _copy(Path(path), Path(backup))
    shutil.rmtree(store, ignore_errors=True)


def _copy(source: Path, target: Path) -> None:
    if source.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
