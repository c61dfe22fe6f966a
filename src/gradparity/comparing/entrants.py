"""Which backends take part in a comparison, and notes on any that cannot as they were asked to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gradparity.backends import registry
from gradparity.shared.errors import InputError, UnsupportedError
from gradparity.shared.models.problem import Problem
from gradparity.shared.training.trainer import Trainer

Backend: TypeAlias = str | type[Trainer] | Trainer


@dataclass
class Entrants:
    problem: Problem
    dtype: str
    mode: str | None
    device: str
    trainers: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def enter(self, backends: Iterable[Backend] | None, progress: Callable[[str], object]) -> None:
        for name, backend in _named(backends).items():
            progress(f"loading {name}")
            try:
                kind = registry.trainer_class(backend) if isinstance(backend, str) else backend
                if backends is None and not registry.has_model(name, self.problem.model):
                    raise UnsupportedError(f"It does not list {self.problem.model} among its models.")
                self.trainers[name] = self._built(name, kind) if isinstance(kind, type) else kind
            except UnsupportedError as error:
                self.leave_out(name, error)
            except InputError as error:
                if backends is not None:
                    raise
                self.leave_out(name, error)  # it was not asked for by name
        if self.trainers:
            return
        if self.device != "cpu":
            raise InputError("device='cuda' needs a GPU, and no installed framework finds one it can use.")
        hint = f" To add a backend, {registry.install_hint('jax')}." if backends is None else ""
        self.notes.append(f"Only the reference ran, and agreement takes two.{hint}")

    def _built(self, name: str, kind: type) -> Any:
        if self.mode is None:
            return registry.get_trainer(kind, self.problem, self.dtype, None, self.device)
        note = f"{name} has no {self.mode} mode, and ran in its default one."
        if self.mode in registry.modes(kind):
            try:
                return registry.get_trainer(kind, self.problem, self.dtype, self.mode, self.device)
            except UnsupportedError as error:
                note = self._other_mode(name, error)
        trainer = registry.get_trainer(kind, self.problem, self.dtype, None, self.device)
        self.notes.append(note)
        return trainer

    def _other_mode(self, name: str, error: UnsupportedError) -> str:
        return f"{name} did not run in {self.mode} mode. {error}"

    def leave_out(self, name: str, error: InputError) -> None:
        self.trainers.pop(name, None)
        self.notes.append(f"{name} was left out. {error}")

    def second_try(self, name: str, error: UnsupportedError) -> Any:
        """For one that has failed in the mode asked for: a trainer in its default mode. Else None, and it is out."""
        trainer = self.trainers[name]
        if self.mode is None or getattr(trainer, "mode", None) is None or len(registry.modes(type(trainer))) < 2:
            self.leave_out(name, error)
            return None
        self.notes.append(self._other_mode(name, error))
        self.trainers[name] = registry.get_trainer(type(trainer), self.problem, self.dtype, None, self.device)
        return self.trainers[name]


def _named(backends: Iterable[Backend] | None) -> dict[str, Backend]:
    """The backends other than the reference, each under a name of its own."""
    if backends is None:
        backends = registry.installed()
    if isinstance(backends, str) or not isinstance(backends, Iterable):
        backends = [backends]
    named: dict[str, Backend] = {}
    for backend in backends:
        if isinstance(backend, str):
            name = registry.known(backend)
            if name == registry.REFERENCE or name in named.values():
                continue
        elif isinstance(backend, Trainer):
            kind = backend if isinstance(backend, type) else type(backend)
            name = vars(kind).get("name", kind.__name__)
        else:
            raise InputError(f"A backend is a name, or has loss_and_grad, fit and predict; got {backend!r}.")
        while name in named or name == registry.REFERENCE:
            name += "'"
        named[name] = backend
    return named
