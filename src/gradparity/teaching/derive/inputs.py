"""How derived source gets at each input of a trace: as an argument, a keyword, or a constant that it carries."""

import inspect
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from gradparity.checking.objective import Objective
from gradparity.shared import trees
from gradparity.shared.autodiff.operations import INPUT
from gradparity.shared.autodiff.program import Node, Program
from gradparity.shared.errors import InputError
from gradparity.shared.tracing.copying import attributes
from gradparity.shared.types import Tensor
from gradparity.teaching.derive import requirements
from gradparity.teaching.derive.arguments import Part, parts
from gradparity.teaching.derive.preconditions import form_of
from gradparity.teaching.derive.sharing import Key, key_of, reachable
from gradparity.teaching.derive.spelling import PLAIN, Names, literal
from gradparity.usercode import calls
from gradparity.usercode.layout import Block

MAX_EMBEDDED = 50_000  # numbers in one array that the source carries with it
MAX_DEFAULT = 12  # and in a global, which could as well be passed by name
STARS: dict[object, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


class Inputs:
    def __init__(self, objective: Objective, program: Program, frozen: Collection[Node]) -> None:
        """`frozen` holds the inputs whose numbers are built into the trace."""
        self.objective, self.program = objective, program
        self.frozen = {key_of(node.origin, node.name) for node in frozen if not node.varies}
        claim = objective.claim
        declared = calls.parameters(claim.function.function)
        self.declared = {p.name: p.default for p in declared if p.kind not in STARS}
        self.keyword_only = {p.name for p in declared if p.kind is p.KEYWORD_ONLY}
        unstated = {name: default for name, default in self.declared.items() if name not in claim.values}
        defaults = {name: default for name, default in unstated.items() if default is not inspect.Parameter.empty}
        self.values = claim.values | defaults
        by_name = sorted([*claim.function.keywords, *defaults], key=lambda name: [*self.declared, name].index(name))
        own = [*map(str, claim.function.positional), *by_name]
        self.names = Names(tuple(own))
        # The loss's own arguments, then any parameters that live elsewhere
        self.arguments = {name: name for name in own}
        self.arguments |= {p.name: self.names.fresh(p.name) for p in claim.parameters if not p.is_argument}
        self.variables: dict[Node, str] = {}
        self.constants: dict[str, str] = {}
        self.data: dict[str, Tensor] = {}  # globals that the loss read; they become keyword arguments
        self.opening: list[str] = []
        self.leaves: list[list[Node]] = []  # for each block of the parameters
        self.pinned: list[str] = []  # arguments whose values are built into the trace
        self.shared: list[str] = []  # arguments that the loss also reaches another way
        self.sources: dict[Key, str] = {}
        self.default_sources = {name: self._default(name, default) for name, default in defaults.items()}
        self.starred = {STARS[p.kind]: self.names.fresh(p.name) for p in declared if p.kind in STARS}
        for name in self.starred.values():
            self._require(f"not {name}", "the arguments that were traced")
        self._parameters(frozen)
        self._data([name for name in own if name not in objective.layout.trees])
        self._globals()
        self.are_plain = not (self.starred or self.pinned or self.shared) and self._are_plain(own)

    def _are_plain(self, own: list[str]) -> bool:
        """Whether each argument is an array or a number, or for parameters, plain dicts, lists and tuples of those."""

        def is_plain(value: object, may_hold: bool) -> bool:
            inside = trees.branches(value)
            if inside:
                are_keys = type(value) in (list, tuple) or (
                    type(value) is dict and all(type(key) is str for key in inside)
                )
                return may_hold and are_keys and all(is_plain(part, True) for part in inside.values())
            return type(value) in (np.ndarray, int, float, np.float64)

        held = self.objective.layout.trees
        data = [key_of(self.values[name], name) for name in own if name not in held]
        is_one_twice = len(set(data)) < len(data)
        return not is_one_twice and all(is_plain((self.values | held)[name], name in held) for name in self.arguments)

    def _require(self, condition: str, what: str) -> None:
        self.opening.append(requirements.require(condition, what))

    def _default(self, name: str, default: Any) -> str:
        """A default that source cannot spell stands as `...`, which means the one that was traced."""
        if type(default) in (*PLAIN, np.float64):
            return literal(default)
        if type(default) is np.ndarray and default.dtype.kind in "biuf" and default.size <= MAX_EMBEDDED:
            return self.embed(f"default_{name}", default)
        return "..."

    def _parameters(self, frozen: Collection[Node]) -> None:
        layout, supply = self.objective.layout, iter(self.program.params)
        for owner, blocks in layout.blocks_of.items():
            self._containers(self.arguments[owner], layout.trees[owner])
            for block in blocks:
                access = self.arguments[owner] + _way_to(layout.trees[owner], block.path)
                self._block(access, block, supply, frozen)

    def _block(self, access: str, block: Block, supply: Iterator[Node], frozen: Collection[Node]) -> None:
        is_list = type(block.original) is list  # each of its numbers is a parameter of its own
        indices = list(np.ndindex(block.shape)) if is_list else [()]
        nodes = [next(supply) for _ in indices]
        self.leaves.append(nodes)
        if is_list and len(block.shape) > 1:  # with another layer it may have no shape to compare
            self.opening.append(requirements.same_length(access, block.original))
        # What was worked out from a parameter and then built in can only have come from its shape.
        if is_list or nodes[0] in frozen:
            self._require(f"np.shape({access}) == {block.shape}", f"{access} of shape {block.shape}")
        for node, index in zip(nodes, indices, strict=True):
            source = access + "".join(f"[{i}]" for i in index)
            form = form_of(block.original if isinstance(block.original, np.matrix) else node.value)
            self.variables[node] = source if source.isidentifier() else self.names.fresh(node.name or "")
            self.opening.append(f"{self.variables[node]} = as_parameter({source!r}, {source}, {form!r})")

    def _containers(self, access: str, tree: Any) -> None:
        """Another layer or another key among the parameters would otherwise be passed over in silence."""
        branches = trees.branches(tree)
        if not branches:
            return
        if type(tree) in (list, tuple):
            self.opening.append(requirements.same_length(access, tree))
        else:
            self.opening += requirements.same_container(access, tree)
        members = attributes(tree) if trees.is_record(tree) else branches
        for key, part in members.items():
            inner = access + _way_to(tree, (key,))
            if key in branches:
                self._containers(inner, part)
            else:  # a field that is no parameter is built into the trace
                self.opening.append(requirements.same_value(inner, part, f"the {inner} that was traced"))

    def _data(self, arguments: list[str]) -> None:
        found: list[Part] = []
        for name in arguments:
            if self.default_sources.get(name) == "...":
                condition = f"{name} is ... or {requirements.is_same(name, self.values[name])}"
                self._require(condition, f"the {name} that was traced")
                self.pinned.append(name)
            else:
                found += parts(name, name, self.values[name])
        elsewhere = self._reached_elsewhere(found)
        for part in found:
            if part.role == "container":
                self.opening += requirements.same_container(part.access, part.value)
            elif part.role == "built in" or part.key in self.frozen:
                self._pin(part, f"the {part.access} that was traced")
                self.pinned.append(part.access)
            elif part.key in elsewhere:
                self._pin(part, f"the {part.access} that was traced, which the loss also reaches another way")
                self.shared.append(part.access)
            else:
                self._follow(part)

    def _reached_elsewhere(self, found: list[Part]) -> Counter[Key]:
        built_in = [part.value for part in found if part.role == "built in"]
        met = reachable([self.objective.claim.function.function, *built_in])
        # An argument's own default is no other way to it.
        spelled = [name for name in self.declared if self.default_sources.get(name) != "..."]
        return met - Counter(key_of(self.declared[name], name) for name in spelled)

    def _pin(self, part: Part, what: str) -> None:
        if type(part.value) is np.float64:  # as a default it is spelled as a plain float
            self._require(f"np.array_equal({part.access}, {literal(part.value)})", what)
        else:
            self.opening.append(requirements.same_value(part.access, part.value, what))
        if part.role == "followed":
            self.sources.setdefault(part.key, _as_array(part))

    def _follow(self, part: Part) -> None:
        self.opening.append(requirements.same_form(part.access, part.value))
        first = self.sources.setdefault(part.key, _as_array(part))
        if first != _as_array(part):  # one object under two names: the trace cannot tell them apart
            condition = f"np.array_equal({part.access}, {first}, equal_nan=True)"
            self._require(condition, f"{part.access} equal to {first}, as it was when traced")

    def _globals(self) -> None:
        for node in self.program.nodes:
            if node.op is INPUT and not node.varies:
                key = key_of(node.origin, node.name)
                if key not in self.sources:
                    replaceable = bool(node.name) and key not in self.frozen
                    self.sources[key] = self.embed(node.name or "constant", node.value, replaceable)
                self.variables[node] = self.sources[key]

    def embed(self, wish: str, value: Tensor, replaceable: bool = False) -> str:
        name = self.names.fresh(wish)
        if replaceable:
            self.data[name] = value
        pieces = value if isinstance(value, tuple | list) else [value]
        if sum(map(np.size, pieces)) <= (MAX_DEFAULT if replaceable else MAX_EMBEDDED):
            self.constants[name] = literal(value)
        elif not replaceable:
            amount = f"over {MAX_EMBEDDED:,} numbers"
            raise InputError(f"The source would have to carry {wish}, of {amount}. Use fewer rows.")
        return name

    def signature(self, needed: set[str]) -> str:
        by_position: list[str] = []
        by_name: list[str] = []
        after_default = False
        for name in self.arguments.values():
            has_default = name in self.default_sources
            text = f"{name}={self.default_sources[name]}" if has_default else name
            # After `*args`, one more positional value must not be taken for an option.
            follows_star = name in self.keyword_only and "*" in self.starred
            # Python allows no argument without a default after one with, unless it goes by name.
            if by_name or follows_star or (after_default and not has_default):
                by_name.append(text)
            else:
                by_position.append(text)
            after_default |= has_default
        by_name += [f"{name}={name}" if name in self.constants else name for name in self.data if name in needed]
        if by_name or "*" in self.starred:
            by_position.append("*" + self.starred.get("*", ""))
        if "**" in self.starred:
            by_name.append("**" + self.starred["**"])
        return ", ".join([*by_position, *by_name])


def _way_to(tree: object, path: trees.Path) -> str:
    """Such as ['layers'][0].W"""
    way = ""
    for depth, key in enumerate(path):
        holder = trees.at(tree, path[:depth])
        way += f".{key}" if trees.is_record(holder) else f"[{key!r}]"
    return way


def _as_array(part: Part) -> str:
    return f"np.asarray({part.access})" if type(part.value) is np.matrix else part.access
