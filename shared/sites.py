"""Where in the user's source an operation was written."""

import dis
import itertools
import linecache
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType

_OURS = (str(Path(__file__).parent), *sys.modules["gradparity"].__path__)  # two places in an editable install
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_LIBRARIES = ("<frozen", *(os.path.join(folder, "") for folder in _OURS + _INSTALLED))

# Packages that are never the user's own, even when the loss is one of their functions
_FOREIGN = {"numpy", "scipy", "sklearn", "pandas", "torch", "jax", "tensorflow", "keras", "numba", "autograd"}
_COMPILED = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE, which no class statement sets
_ADOPTED: ContextVar[tuple[str, ...]] = ContextVar("adopted", default=())


@contextmanager
def adopting(function: object) -> Iterator[None]:
    """Count the package that `function` comes from as the user's, even if it is installed."""
    name = getattr(function, "__module__", None) or ""
    package = name.partition(".")[0]
    if package == "gradparity":  # only the function's own folder, of models or sample losses: the rest is the tracer
        package = name.rpartition(".")[0]
    module = sys.modules.get(package)
    folders = [os.path.join(folder, "") for folder in getattr(module, "__path__", ())]
    files = folders or [getattr(module, "__file__", "")]
    foreign = package in _FOREIGN or package in sys.stdlib_module_names
    token = _ADOPTED.set(() if foreign else tuple(filter(None, files)))
    try:
        yield
    finally:
        _ADOPTED.reset(token)


def is_within(module: str | None, *packages: str) -> bool:
    """Whether the module is one of these packages, or inside one. `numpy_ml` is not inside `numpy`."""
    parts = (module or "").split(".")
    return any(".".join(parts[:depth]) in packages for depth in range(1, len(parts) + 1))


def is_library(filename: str | None) -> bool:
    """True for code that the user did not write: Python's own, an installed package's, or ours."""
    if filename is None:
        return True
    return (filename.startswith(_LIBRARIES) or "site-packages" in filename) and not filename.startswith(_ADOPTED.get())


def is_users(kind: type) -> bool:
    """True for a class that the user wrote. One made in a notebook or by exec has no file."""
    if kind.__module__ in sys.builtin_module_names or kind.__flags__ & _COMPILED:
        return False
    return not is_library(getattr(sys.modules.get(kind.__module__), "__file__", "<interactive>"))


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in ("PRECALL", "EXTENDED_ARG")]


@lru_cache(maxsize=256)
def _positions(code: CodeType) -> list[tuple[int | None, ...]]:
    return list(code.co_positions())


@dataclass(frozen=True, slots=True)
class Site:
    """One instruction of the user's code, and the call that led there."""

    code: CodeType
    offset: int
    caller: "Site | None"

    @staticmethod
    def here(root: FrameType | None, frame: FrameType | None) -> "Site | None":
        while frame is not None and frame is not root:
            if not is_library(frame.f_code.co_filename):
                return Site(frame.f_code, frame.f_lasti, Site.here(root, frame.f_back))
            frame = frame.f_back
        return None

    @property
    def span(self) -> tuple[int | None, ...]:
        return _positions(self.code)[self.offset // 2]

    @property
    def line(self) -> int:
        return self.span[0] or self.code.co_firstlineno

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.code.co_filename)}:{self.line}"

    @property
    def text(self) -> str:
        """The expression's own source, or "" if the file cannot be read."""
        first, last, start, end = self.span
        lines = [line.encode() for line in linecache.getlines(self.code.co_filename)[(first or 1) - 1 : last or 0]]
        if lines:  # columns count bytes
            lines[-1] = lines[-1][:end]
            lines[0] = lines[0][start:]
        return " ".join(b" ".join(lines).decode(errors="replace").split())

    @property
    def unpacked(self) -> list[str]:
        """For `x, y = v`, each item's name, as far as they are plain ones."""
        after = (step for step in _instructions(self.code) if step.offset >= self.offset)
        here = next(after, None)
        if here is None or here.opname != "UNPACK_SEQUENCE":
            return []
        stores = itertools.takewhile(lambda step: step.opname.startswith("STORE_"), after)
        names = [name for step in stores for name in (step.argval if type(step.argval) is tuple else [step.argval])]
        return names[: here.argval]

    @property
    def variable(self) -> str | None:
        """The name under which the result is stored at once, here or by the caller it is returned to."""
        span = self.span
        if self.unpacked:
            return None
        for step in _instructions(self.code):
            if step.offset <= self.offset or (step.opname == "CALL" and tuple(step.positions or ()) == span):
                continue
            if step.opname == "RETURN_VALUE":
                return self.caller.variable if self.caller else None
            if step.opname in ("LOAD_FAST", "LOAD_FAST_BORROW") and step.argval == "self":
                continue
            if step.opname.startswith("STORE_") and step.argval:
                return str(step.argval[0] if isinstance(step.argval, tuple) else step.argval)
            break
        return None
