"""The same trace by NumPy and by each framework: values, adjoints, tangents, and what the framework recorded."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from gradparity.backends.replay.base_replay import Recorded, replay
from gradparity.shared.autodiff import forward, reverse
from gradparity.shared.autodiff.program import Program, Values
from gradparity.teaching.explain.captions import Labels
from gradparity.teaching.explain.shown import NUMPY

TITLES = {"numpy": NUMPY, "torch": "PyTorch", "jax": "JAX", "tensorflow": "TensorFlow"}
MAX_REPLAYED = 1500  # operations; compiling more would take the frameworks minutes


@dataclass
class Witnessed:
    program: Program
    values: dict[str, Values] = field(default_factory=dict)
    adjoints: dict[str, Values] = field(default_factory=dict)
    tangents: dict[str, Values] = field(default_factory=dict)
    recordings: dict[str, list[Recorded]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Forward mode goes along the steepest single entry, so that its result is an entry of the gradient."""
        program = self.program
        values = self.values[NUMPY] = program.traced_values()
        adjoints = self.adjoints[NUMPY] = reverse.adjoints(program, values, keep=True)
        slopes = {node: np.nan_to_num(np.abs(adjoints.get(node, 0 * node.value))) for node in program.params}
        self.steepest = max(slopes, key=lambda node: np.max(slopes[node], initial=-1))
        self.entry = tuple(map(int, np.unravel_index(np.argmax(slopes[self.steepest]), np.shape(self.steepest.value))))
        self.direction = [np.zeros(np.shape(node.value)) for node in program.params]
        self.direction[program.params.index(self.steepest)][self.entry] = 1
        self.tangents[NUMPY] = forward.tangents(program, values, self.direction)

    def ask(self, frameworks: list[str], label: Labels) -> None:
        if frameworks and len(self.program.varying) > MAX_REPLAYED:
            self.notes.append(f"The frameworks are left out, as the loss runs over {MAX_REPLAYED:,} operations.")
            return
        for name in frameworks:
            try:
                with warnings.catch_warnings(action="ignore"):  # torch warns as it loads its rules for forward mode
                    self._ask(name, label)
            except Exception as error:  # each framework has its own kinds, and the lesson goes on without it
                lacking = "has no tangents here" if TITLES[name] in self.recordings else "is left out"
                reason, _, _ = str(error).partition("\n")
                self.notes.append(f"{TITLES[name]} {lacking}: {reason}")

    def _ask(self, name: str, label: Labels) -> None:
        built, title = replay(name, self.program), TITLES[name]
        point = [node.value for node in self.program.params]
        with built.adapter.scope():
            self.values[title], self.adjoints[title] = built.adjoints(built.tensors(point))
            lines = built.recording(built.tensors(point), label)
            self.recordings[title] = [line._replace(is_ours=built.is_own_way(line.node)) for line in lines]
            self.tangents[title] = built.tangents(built.tensors(point), built.tensors(self.direction))
