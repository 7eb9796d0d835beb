"""Making a copy of a case whole, by bringing in the files that its dictionaries include or read tables from.

This works on the text, since to expand a dictionary OpenFOAM would have to run every directive in it, used or not.
"""

import glob
import gzip
import itertools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from string import Template

from afcjax.solvers.openfoam import folders

_HOME = Path("constant", "included")
_REFERENCE = re.compile(
    # The includes of embedded C++ are for the compiler to find.
    rb"code\w*\s*#\{.*?#\}"
    rb'|(?P<lead>#(?:s?include|includeIfPresent)\s*|(?:\bfile|File)(?:Name)?\s+)"(?P<name>[^"\n\0]+)"',
    re.DOTALL,
)
_TOKEN = re.compile(rb'//[^\n]*|/\*.*?\*/|#\{.*?#\}|"(?:\\.|[^"\\])*"|[{}();]|(?:(?!//|/\*)[^\s{}();"])+', re.DOTALL)
_VARIABLES = re.compile(r"(\$\{[^}]*\}|\$\w+)+")
_COLLATED = re.compile(rb"class\s+decomposedBlockData;")


def without_functions(text: bytes) -> bytes:
    """A dictionary without its top-level `functions`, whose content need not be readable."""
    depth = 0
    start = None
    for token in _TOKEN.finditer(text):
        word = token[0]
        depth += (word in (b"{", b"(")) - (word in (b"}", b")"))
        if depth:
            continue
        if start is None and word.strip(b'"') == b"functions":
            start = token.start()
        elif start is not None and word in (b"}", b";"):
            return text[:start] + without_functions(text[token.end() :])
    return text


class _Gatherer:
    """Copies what some dictionaries refer to into `constant/included`, with `edit` applied to each text."""

    def __init__(self, source: Path, case: Path, variables: Mapping[str, str], edit: Callable[[bytes], bytes]) -> None:
        self._source = source
        self._case = case
        self._variables = {**variables, "FOAM_CASE": str(source), "FOAM_CASENAME": source.name}
        self._edit = edit
        self._homes: dict[Path, Path] = {}

    def copy(self, origin: Path, target: Path) -> None:
        text = folders.read(origin)
        # A collated file counts its bytes, and so cannot be edited.
        if not _COLLATED.search(text[:2048]):
            text = _REFERENCE.sub(lambda reference: self._redirect(reference, origin.parent), self._edit(text))
        target.write_bytes(gzip.compress(text, compresslevel=1, mtime=0) if target.suffix == ".gz" else text)

    def _redirect(self, reference: re.Match[bytes], beside: Path) -> bytes:
        if not reference["name"]:
            return reference[0]
        name = self._expand(os.fsdecode(reference["name"]))
        # OpenFOAM looks for an include beside the file that names it, and for a table in the case.
        place = self._bring(name, beside) if reference["lead"].startswith(b"#") else self._bring_table(name)
        return reference["lead"] + os.fsencode(f'"<case>/{place}"') if place else reference[0]

    def _bring_table(self, name: str) -> Path | None:
        path = Path(os.path.normpath(self._source / name))
        # One that the clone has already stays with its companion files.
        if any(path.is_relative_to(self._source / part) for part in ("system", "constant")):
            return path.relative_to(self._source)
        return self._bring(name, self._source)

    def _bring(self, name: str, base: Path) -> Path | None:
        """Where the named file now lies in the case, or None if there is no such file."""
        # A variable that is left is the dictionary's own, so every file that it could stand for is taken.
        folder, slash, _ = name.partition("$")[0].rpartition("/")
        rest = name.removeprefix(folder + slash)
        if name.startswith("$") or not Path(rest).parts or ".." in Path(rest).parts:
            return None
        parent = base / (folder + slash)
        pattern = _VARIABLES.sub("*", glob.escape(rest))
        matches = [path for ending in ("", ".gz") for path in parent.glob(pattern + ending)]
        if not (found := sorted(filter(Path.is_file, matches))):
            return None
        home = self._home(parent.resolve())
        for path in found:
            if not (target := self._case / home / path.relative_to(parent)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                # It exists before its own references are followed, in case they lead back to it.
                target.touch()
                self.copy(path, target)
        return home / rest

    def _expand(self, name: str) -> str:
        name = re.sub(r"^<(system|constant)>", r"<case>/\1", name)
        name = re.sub(r"^<case>", "${FOAM_CASE}", name)
        return os.path.expanduser(Template(name).safe_substitute(self._variables))  # noqa: PTH111

    def _home(self, folder: Path) -> Path:
        """Numbered, so that the copy is the same wherever the case lies."""
        if folder not in self._homes:
            homes = (_HOME / str(number) for number in itertools.count())
            self._homes[folder] = next(home for home in homes if not (self._case / home).exists())
        return self._homes[folder]


def gather(source: Path, case: Path, variables: Mapping[str, str]) -> None:
    """Make a clone independent of its source, and take the function objects out of its controlDict.

    Args:
        source: The folder that was cloned, which is only read.
        case: The clone, which is changed in place.
        variables: The environment variables that a file's name may use.
    """
    controls = Path("system", "controlDict")
    files = sorted(path.relative_to(case) for path in case.rglob("*") if path.is_file())
    _Gatherer(source, case, variables, without_functions).copy(source / controls, case / controls)
    others = _Gatherer(source, case, variables, bytes)
    for path in files:
        if path != controls and "polyMesh" not in path.parts:
            others.copy(source / path, case / path)
