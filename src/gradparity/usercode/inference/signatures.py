"""The ways to fill a derivative's arguments, from the most usual to the least.

A pattern spells the arguments that names do not settle: A the function's own, U an upstream for each output,
C the cache, O the output, V a direction for each parameter, and R the rate of a step.
"""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gradparity.shared import trees
from gradparity.shared.types import Function
from gradparity.usercode import calls
from gradparity.usercode.calls import DIRECTION, RESULT, UPSTREAM, Call, Source, Supplied
from gradparity.usercode.inference import names
from gradparity.usercode.inference.scene import Scene
from gradparity.usercode.inference.stated import ANY_RATE, Stated

USUAL = ("A", "UC", "UCR", "AU", "AUR", "AV", "AR")
UNUSUAL = ("UA", "CU", "AC", "CA", "UAC", "AUC", "VA", "RA", "O", "UO", "OU", "UOA", "UAO")
MAX_CHOICES = 24

Filling = dict[str, tuple[str, Source]]  # for each open argument, its letter and its source
Keys = tuple[Hashable, ...]  # of some results, or of some parameters


@dataclass(frozen=True)
class Form:
    outputs: Keys
    calls: tuple[Call, ...] = ()
    pattern: str = ""
    misnamed: int = 0  # arguments that are called dout or cache, and get something else
    displaced: int = 0  # arguments that have the name of one of the function's, and get something else
    unusual: int = 0
    must_be_linear: bool = False  # only that would show an argument to be an upstream or a direction

    @property
    def rank(self) -> tuple[int, int, int]:
        return self.misnamed, self.displaced, self.unusual

    @property
    def along(self) -> list[str]:
        """The parameters that are given a direction."""
        return [name for call in self.calls[:1] for name in call.keys(DIRECTION) if name is not None]


def output_choices(scene: Scene) -> list[Keys]:
    """Which results could be the outputs: any one of them, or the first few."""
    result, parts = scene.result, trees.items(scene.result)
    if not parts or (isinstance(result, list) and scene.derivatives and trees.shape_of(result)):
        return [(None,)] if trees.is_numeric(result) else []
    keys = list(parts)
    real = [key for key in keys if trees.is_array(parts[key]) and trees.is_real(parts[key])]
    choices: list[Keys] = [(key,) for key in keys if key in real or (key == keys[0] and trees.is_numeric(parts[key]))]
    if not scene.derivatives:
        return choices
    for i, key in enumerate(keys):
        # An argument or an output that comes back as it is, is there for the backward pass.
        is_echo = id(parts[key]) in scene.inputs or any(parts[key] is parts[earlier] for earlier in keys[:i])
        if key not in real or (i > 0 and is_echo):
            break
        choices.append(tuple(keys[: i + 1]))
    return list(dict.fromkeys(choices))


def forms(scene: Scene, stated: Stated) -> list[Form]:
    """With several derivative functions, the others follow the first one's pattern."""
    if not scene.derivatives:
        return [Form(outputs) for outputs in output_choices(scene)]
    found = []
    for outputs in output_choices(scene):
        first, *others = [_Signature(scene, stated, d, outputs).forms() for d in scene.derivatives]
        for form in first:
            alike = [[other.calls[0] for other in each if other.pattern == form.pattern] for each in others]
            if all(alike):
                found.append(replace(form, calls=(*form.calls, *(each[0] for each in alike))))
    return sorted(found, key=lambda form: form.rank)


class _Signature:
    def __init__(self, scene: Scene, stated: Stated, function: Function, outputs: Keys) -> None:
        self.scene, self.stated, self.function, self.outputs = scene, stated, function, outputs
        self.values, self.own = scene.draft.values, scene.draft.function.names
        self.declared = calls.named(function)
        self.extras = [name for name in self.values if name not in (*self.own, "upstream", ANY_RATE)]
        self.rest = tuple(key for key in trees.items(scene.result) if key not in outputs and outputs != (None,))
        results = replace(scene.draft, outputs=outputs).outputs_of(scene.result)
        self.shapes = [trees.shape_of(result) for result in results.values()]
        self.is_number = len(self.shapes) == 1 and self.shapes[0] is not None and np.prod(self.shapes[0]) == 1
        self.is_backward = stated.derivative == "vjp" or bool(names.BACKWARD.search(calls.title(function)))

    def forms(self) -> list[Form]:
        # An array that only the derivative takes may be an upstream or a direction, which we then choose ourselves.
        vectors = [name for name in self.extras if trees.shape_of(self.values[name]) or names.UPSTREAM.fullmatch(name)]
        found: list[Form] = []
        for by_name, pattern in itertools.product((True, False), filter(self.stated.allows, USUAL + UNUSUAL)):
            found += [replace(f, unusual=f.unusual + bool(vectors)) for f in self._fillings(pattern, by_name, [])]
            if vectors:
                found += self._fillings(pattern, by_name, vectors)
        distinct: dict[Hashable, Form] = {}
        for form in sorted(found, key=lambda form: form.rank):
            distinct.setdefault((form.calls[0].positional, *form.calls[0].keywords.items()), form)
        return list(distinct.values())

    def _fillings(self, pattern: str, by_name: bool, dropped: list[str]) -> Iterator[Form]:
        offered = [name for name in (*self.own, *self.extras) if name not in dropped]
        in_order = [*self.scene.draft.function.positional, *filter(calls.is_nameless, offered)]
        takes = [p.name for p in self.declared]
        if calls.takes(self.function, "**"):
            takes += [name for name in offered if name not in in_order]
        bound = [name for name in offered if name in takes and (by_name or name not in in_order)]
        spare = [name for name in offered if name not in bound and (name in self.own or name in in_order)]
        for chosen in itertools.product(*(self._spellings(letter) for letter in pattern if letter != "A")):
            taken = sum(map(len, chosen))
            slots = self._slots(bound, pattern, taken, len(spare))
            if len(slots) < taken or ("A" not in pattern and len(slots) > taken):
                continue
            for arguments, is_long_shot in self._subsets(spare, len(slots) - taken):
                parts = iter(chosen)
                sources = [(letter, s) for letter in pattern for s in (arguments if letter == "A" else next(parts))]
                filling = dict(zip(slots, sources, strict=True))
                goes_nowhere = any(calls.is_nameless(name) and name not in (*arguments, *self.own) for name in spare)
                if not goes_nowhere and self._could_stand_for(dropped, filling):
                    yield from self._form(bound, filling, is_long_shot, bool(dropped))

    def _slots(self, bound: list[str], pattern: str, taken: int, spare: int) -> list[str]:
        """The arguments to fill: those with no default, and others if there is something for them."""
        free = [p for p in self.declared if p.name not in bound]
        slots = [p.name for p in free if p.default is p.empty]
        optional = [p for p in free if p.default is not p.empty and p.kind is not p.KEYWORD_ONLY]
        if calls.takes(self.function, "*") and (pattern == "A" or self.stated.derivative or self.is_backward):
            wanted = taken + (spare if "A" in pattern else 0)
            return slots + [f"*{i}" for i in range(wanted - len(slots))]
        if "U" in pattern and optional:
            starts_at_one = self.is_backward and self.is_number and optional[0].default in (1, None)  # backward(g=1)
            if starts_at_one or names.UPSTREAM.fullmatch(optional[0].name):
                return [*slots, optional[0].name]
        missing = spare - len(slots)
        if pattern == "A" and not self.is_backward and 0 < missing <= len(optional):
            return slots + [p.name for p in optional[:missing]]
        return slots

    def _spellings(self, letter: str) -> list[list[Source]]:
        """Several values may come as an argument each, or packed into one."""

        def each_or_packed(role: str, keys: Keys) -> list[list[Source]]:
            each: list[Source] = [Supplied(role, key) for key in keys]
            return [each, [Supplied(role, keys)]] if len(keys) > 1 else [each]

        if letter == "U":
            return each_or_packed(UPSTREAM, self.outputs)
        if letter == "C":
            only_the_last = each_or_packed(RESULT, self.rest[-1:]) if len(self.rest) > 1 else []
            return each_or_packed(RESULT, self.rest) + only_the_last if self.rest else []
        if letter == "O":
            return [[Supplied(RESULT)]] if self.outputs == (None,) and not self.is_number else []
        if letter == "R":
            return [[next(filter(names.RATE.fullmatch, self.extras), ANY_RATE)]]
        if self.stated.wrt:
            flat: list[list[Source]] = [[Supplied(DIRECTION)]] if len(self.stated.wrt) > 1 else []
            return each_or_packed(DIRECTION, self.stated.wrt) + flat
        numeric = [name for name in self.own if trees.is_numeric(self.values[name])]
        subsets = (keys for count in range(len(numeric)) for keys in itertools.combinations(numeric, count + 1))
        return [[Supplied(DIRECTION, key) for key in keys] for keys in itertools.islice(subsets, MAX_CHOICES)]

    def _subsets(self, spare: list[str], count: int) -> list[tuple[tuple[str, ...], bool]]:
        """The function's arguments that could fill `count` slots, and whether that choice is a long shot."""
        parameters = tuple(name for name in spare if name in self.stated.wrt)
        if 0 < count == len(parameters):
            return [(parameters, False)]
        subsets = itertools.islice(itertools.combinations(spare, count), MAX_CHOICES)
        return [(subset, 0 < count < len(spare)) for subset in subsets]

    def _could_stand_for(self, dropped: list[str], filling: Filling) -> bool:
        """Are the user's extra arrays shaped like the upstreams or the directions?"""
        directions = [s.key for letter, s in filling.values() if letter == "V" and isinstance(s, Supplied)]
        shapes = [trees.shape_of(self.values.get(key)) for key in directions]
        if any(letter == "U" for letter, _ in filling.values()):
            shapes += self.shapes
        return not dropped or shapes == [trees.shape_of(self.values[name]) for name in dropped]

    def _form(self, bound: list[str], filling: Filling, is_long_shot: bool, replaces: bool) -> Iterator[Form]:
        sources: dict[str, Source] = {name: name for name in bound} | {slot: s for slot, (_, s) in filling.items()}
        pattern = "".join(dict.fromkeys(letter for letter, _ in filling.values()))
        named_for = {slot: names.role(slot) for slot in filling if slot not in self.own and names.role(slot)}
        is_named = {role for slot, role in named_for.items() if filling[slot][0] == role}
        has_vector = "U" in pattern or "V" in pattern
        is_declared = bool(self.stated.derivative) or "U" in is_named or ("U" in pattern and self.is_backward)
        has_context = any(source in self.own for source in sources.values())
        has_context |= "U" in pattern and (self.scene.leaves_state or "C" in pattern or "O" in pattern)
        if (has_vector and not (has_context or is_declared)) or (pattern == "O" and "O" not in is_named):
            return
        misnamed = sum(role in "UC" and filling[slot][0] != role for slot, role in named_for.items())
        displaced = sum(slot in self.own and source != slot for slot, source in sources.items())
        must_be_linear = has_vector and (replaces or displaced > 0 or not (is_declared or pattern.startswith("UC")))

        # The function's names decide only if the derivative has no others, or has them all.
        slots = sources.keys() - named_for.keys()
        names_decide = slots <= set(self.own) or set(self.own) <= slots
        names_decide &= not pattern.startswith("UC") or "U" in is_named  # an upstream may be called x as well
        is_shuffled = any(p.name in bound and self.own[i : i + 1] != [p.name] for i, p in enumerate(self.declared))
        unusual = 4 * (is_long_shot + self._oddness(pattern, bool(bound)))
        if "O" in is_named and not self.stated.is_complete:
            unusual = -1
        elif self.stated.is_complete and is_shuffled and not names_decide:
            unusual += 2
        supplies, displaced = pattern.replace("A", ""), displaced if names_decide else 0
        yield Form(self.outputs, (self._call(sources),), supplies, misnamed, displaced, unusual, must_be_linear)

    def _oddness(self, pattern: str, has_names: bool) -> int:
        """0 for the forms in the manual's table, and for backward(dout, x)."""
        needs_no_cache = has_names or (pattern == "A" and self.is_number)
        drops_cache = bool(self.rest) and "C" not in pattern and not needs_no_cache
        if pattern == "UA" and self.is_backward and not self.stated.derivative:
            return int(drops_cache)
        is_unusual = pattern not in USUAL and f"A{pattern}" not in USUAL and pattern != ""
        lacks_upstream = self.is_backward and "U" not in pattern
        return sum([drops_cache or is_unusual or lacks_upstream, "O" in pattern, lacks_upstream and "V" in pattern])

    def _call(self, sources: dict[str, Source]) -> Call:
        keywords, positional = dict(sources), []
        for p in self.declared:
            if p.name not in keywords or p.kind is p.KEYWORD_ONLY:
                break
            positional.append(keywords.pop(p.name))
        positional += [keywords.pop(slot) for slot in sources if slot.startswith("*")]
        return Call(self.function, tuple(positional), keywords)
