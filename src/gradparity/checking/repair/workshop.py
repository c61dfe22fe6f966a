"""A copy of the user's code that can be watched and edited. Their own functions and files are never touched."""

import ast
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from types import FrameType, FunctionType, ModuleType
from typing import TypeAlias

from gradparity.checking.repair import outside
from gradparity.checking.repair.source import Code, Edit, Source, Spot, spots_in
from gradparity.shared.tracing.copying import Copier, global_names
from gradparity.usercode.claim import Claim
from gradparity.usercode.recompiling import Definition, compiled, definition

WATCH = "gradparity_watch"  # the name under which the copies know us
Watcher: TypeAlias = Callable[[Spot, object, FrameType], object]  # it returns the value to go on with
Swaps: TypeAlias = Mapping[Code, Code]


@dataclass(eq=False)
class Function:
    """One of the copies, with where it is written."""

    made: FunctionType
    source: Source
    node: Definition

    @property
    def scope(self) -> dict[str, object]:
        """What its names stand for. A local variable hides a global of its name."""
        code, found = self.made.__code__, dict(self.made.__globals__)
        for name, cell in zip(code.co_freevars, self.made.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                found[name] = cell.cell_contents
        return found | dict.fromkeys(code.co_varnames + code.co_cellvars, outside.UNKNOWN)


class Workshop:
    def __init__(self, claim: Claim) -> None:
        self.copier = Copier()
        self.claim = replace(claim.copied(self.copier), leaves_state=True)  # an edit may write anywhere
        functions = (getattr(call.function, "__func__", call.function) for call in (claim.function, *claim.derivatives))
        self._scopes = [function.__globals__ for function in functions if isinstance(function, FunctionType)]
        self.foreign: set[Spot] = set()  # these call more than arithmetic, and are never edited
        self.functions: list[Function] = []
        self.spots: list[Spot] = []
        self.sources: dict[str, Source | None] = {}
        self._targets: dict[Definition, set[str]] = {}
        self._watched: Sequence[Spot] = ()
        self._asides: dict[ast.stmt, Source] = {}
        self._hushed: dict[Code, Code] = {}

    def read(self) -> None:
        """Find the source of each copy. The user's modules are copied as they are used, so run the code first."""
        for scope in self._scopes:
            self._lend_formulas(scope)
        for made in list(self.copier.copies.values()):
            source = self._source(made) if isinstance(made, FunctionType) else None
            node = definition(source.parents, made.__code__) if source else None
            if source and node:
                self.functions.append(Function(made, source, node))
        methods = {getattr(function.node, "name", "") for function in self.functions}
        spots: dict[ast.expr, Spot] = {}
        for function in self.functions:
            function.made.__globals__[WATCH] = None
            scope = function.scope
            for spot in spots_in(function.source, function.node):
                if spots.setdefault(spot.value, spot) is spot and not outside.is_arithmetic(spot.unit, scope, methods):
                    self.foreign.add(spot)
            for part in ast.walk(function.node):
                if isinstance(part, ast.stmt) and outside.may_reach_out(part, scope, methods):
                    self._asides.setdefault(part, function.source)
        self.spots = list(spots.values())
        self._targets = {function: outside.written_to(function) for function in {spot.function for spot in self.spots}}

    def _lend_formulas(self, scope: dict[str, object]) -> None:
        """The slip may be that a helper such as sigmoid_prime is never called, and so was not copied."""
        for name, thing in scope.items():
            if isinstance(thing, FunctionType) and thing.__globals__ is scope and thing.__code__.co_argcount == 1:
                used = [scope[each] for each in global_names(thing.__code__) if each in scope]
                if all(isinstance(each, ModuleType) or id(each) in self.copier.copies for each in used):
                    self.copier.copies.get(id(scope), {}).setdefault(name, self.copier.copy(thing))

    def _source(self, made: FunctionType) -> Source | None:
        filename = made.__code__.co_filename
        if filename not in self.sources:
            self.sources[filename] = None
            with suppress(SyntaxError, ValueError):
                self.sources[filename] = Source(filename, made.__globals__)
        return self.sources[filename]

    @contextmanager
    def swapped(self, swaps: Swaps) -> Iterator[None]:
        """With these nodes in the place of those, in every copy that holds one."""
        touched: set[ast.AST] = set()
        with ExitStack() as undo:
            for old, new in swaps.items():
                source = next(each for each in self.sources.values() if each and old in each.parents)
                touched.update(source.around(old))
                _put(source.parents[old], old, new)
                undo.callback(_put, source.parents[old], new, old)
            for function in self.functions:
                if function.node in touched:
                    undo.callback(setattr, function.made, "__code__", function.made.__code__)
                    function.made.__code__ = compiled(function.node, function.made.__code__)
            yield

    def edited(self, edits: Sequence[Edit]) -> AbstractContextManager[None]:
        """Raises SyntaxError or ValueError for an edit that is no Python, or would write somewhere new."""
        swaps = {edit.spot.unit: edit.unit for edit in edits}
        for edit in edits:
            unit = swaps[edit.spot.unit]
            targets = outside.written_to(unit) - {"_"}
            is_new = (targets - outside.written_to(edit.spot.unit)) & outside.unpacked(edit.spot.function)
            if is_new or not targets <= self._targets[edit.spot.function]:
                raise ValueError("an edit may write only to what the code writes to")
        return self.swapped(swaps)

    @contextmanager
    def hushed(self, is_unchanged: Callable[[], bool]) -> Iterator[None]:
        """Without each statement that may save or log, if the result does not need it. A search runs the code a lot."""
        with ExitStack() as left_out:
            for node, source in self._asides.items():
                nothing = ast.copy_location(ast.Pass(), node)
                source.parents[nothing] = source.parents[node]
                with self.swapped({node: nothing}):
                    is_needed = not is_unchanged()
                if not is_needed:
                    left_out.enter_context(self.swapped({node: nothing}))
                    self._hushed[node] = nothing
            yield

    def unhushed(self) -> AbstractContextManager[None]:
        return self.swapped({nothing: node for node, nothing in self._hushed.items()})

    def watchable(self, spots: Sequence[Spot]) -> AbstractContextManager[None]:
        """With each of these values passing through the watcher on its way."""
        swaps: dict[Code, Code] = {}
        for number, spot in enumerate(spots):
            call = ast.Call(ast.Name(WATCH, ast.Load()), [ast.Constant(number), spot.value], [])
            for part in (call, call.func, call.args[0]):
                ast.copy_location(part, spot.value)
            swaps[spot.value] = call
        self._watched = spots
        return self.swapped(swaps)

    def watch(self, watcher: Watcher) -> None:
        spots = self._watched

        def passed_on(number: int, value: object) -> object:
            return watcher(spots[number], value, sys._getframe(1))

        for function in self.functions:
            function.made.__globals__[WATCH] = passed_on


def _put(parent: ast.AST, old: Code, new: Code) -> None:
    for name, held in ast.iter_fields(parent):
        if held is old:
            setattr(parent, name, new)
        elif isinstance(held, list) and old in held:
            held[held.index(old)] = new
