"""A loss and a derivative that the user wrote, where either is in a framework or is handed tensors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from gradparity.backends import bridges
from gradparity.shared.types import Function
from gradparity.usercode import calls, places
from gradparity.usercode.hosting import nests
from gradparity.usercode.hosting.host import Host, frameworks_in, reach_of
from gradparity.usercode.hosting.hosted import Hosted, convert_attributes
from gradparity.usercode.hosting.stage import Stage
from gradparity.usercode.inference.readings import functions_of, staged
from gradparity.usercode.inference.scene import Scene
from gradparity.usercode.places import Place
from gradparity.usercode.sandbox import Sandbox


class HandStage(Stage):
    def __init__(
        self,
        host: Host,
        sandbox: Sandbox,
        loss: object,
        grad: object,
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> None:
        function, derivatives = functions_of(loss, grad)
        self.call, given = calls.bind(function, args, kwargs)
        self.named = list(kwargs)
        super().__init__(host, sandbox, [function, derivatives], nests.mapped(nests.as_numpy, given))
        self.owner = places.owner_of(function, *derivatives.values())
        held = [place.get() for place in places.inside(Place("", self.owner, ()))] if self.owner is not None else []
        if bridges.bridge_of(self.owner) is not None or not any(map(bridges.bridge_of_tensor, held)):
            self.owner, held = None, []
        self.samples = [leaf for leaf in [*nests.leaves(given).values(), *held] if bridges.bridge_of_tensor(leaf)]
        self.function = self._hosted(function)
        self.keys = list(grad) if isinstance(grad, dict) else None
        self.derivatives: list[Function] = [
            self._hosted(f) if self._may_need_it(f) else f for f in derivatives.values()
        ]

    def _hosted(self, function: Function) -> Hosted:
        hosted = Hosted(self.host, function, self.samples)
        hosted.owner = self.owner
        return hosted

    def _may_need_it(self, function: Function) -> bool:
        return bool(self.samples or frameworks_in(reach_of(function)))

    @property
    def loss_is_numpy(self) -> bool:
        """Known after the rehearsal. Such a loss is left as it is, so that it can be traced."""
        return self.function.kinds == [None] and not self.seen.frameworks and self.owner is None

    @property
    def is_all_numpy(self) -> bool:
        return self.loss_is_numpy and not self.samples and not any(isinstance(f, Hosted) for f in self.derivatives)

    def run(self, values: dict[str, Any]) -> object:
        return calls.Call(self.function, self.call.positional, self.call.keywords)(values)

    def given_precisions(self) -> list[str | None]:
        return [nests.precision_of(tensor) for tensor in self.samples]

    @contextmanager
    def staged(self, blur: float, precision: str) -> Iterator[Scene]:
        """Inside `opened`: the code as `check` takes NumPy's, to be read by the same rules."""
        function = self.function.written if self.loss_is_numpy else self.function
        grad: object = self.derivatives if len(self.derivatives) > 1 else next(iter(self.derivatives), None)
        if self.keys is not None:
            grad = dict(zip(self.keys, self.derivatives, strict=True))
        args = [value for name, value in self.values.items() if name not in self.named]
        convert_attributes(self.owner, nests.as_numpy)
        with staged(function, grad, args, {name: self.values[name] for name in self.named}, blur, precision) as scene:
            yield scene
