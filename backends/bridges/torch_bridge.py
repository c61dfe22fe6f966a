"""Code that a user wrote in PyTorch."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from gradparity.backends.bridges.bridge import UNBUILT, Bridge, CustomCall, Entry
from gradparity.backends.frameworks.torch_adapter import TorchAdapter
from gradparity.shared.errors import InputError
from gradparity.shared.sites import is_within
from gradparity.shared.types import Array

NARROW = (torch.float32, torch.float16, torch.bfloat16)
BUILT_IN_OPS = ("aten", "prim", "prims", "profiler", "mkldnn", "quantized")


class TorchBridge(Bridge, TorchAdapter):
    name, title = "torch", "torch"
    widens_by_itself = True

    def is_tensor(self, thing: object) -> bool:
        return isinstance(thing, Tensor)

    def precision(self, tensor: Tensor) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def array(self, tensor: Tensor) -> Array:
        with torch._C._DisableTorchDispatch():
            dense = tensor.detach().to_dense()
            return super().array(dense.float() if dense.dtype in NARROW else dense)

    def made(self, array: Array, precision: str | None = None, beside: Tensor | None = None) -> Tensor:
        dtype = None if precision is None else getattr(torch, precision)
        return torch.tensor(array.copy(), dtype=dtype, device=None if beside is None else beside.device)

    def wants_gradient(self, tensor: Tensor) -> bool:
        return tensor.requires_grad

    def marked(self, tensor: Tensor) -> Tensor:
        return tensor.requires_grad_()

    def tapped(self, tensor: Tensor, note: Callable[[Array], None]) -> Tensor:
        if not tensor.requires_grad or not torch.is_grad_enabled():
            return tensor
        view = tensor.view_as(tensor)
        view.register_hook(lambda g: None if g is None else note(self.array(g)))  # type: ignore[no-untyped-call]
        return view

    @contextmanager
    def decomposed(self, note: Callable[[object], None]) -> Iterator[None]:
        with sdpa_kernel(SDPBackend.MATH), _InPieces(note):
            yield

    def watched(self, note: Callable[[object], None]) -> AbstractContextManager[object]:
        return _InPieces(note, depth=0)

    @contextmanager
    def running(self, wide: bool) -> Iterator[None]:
        with ExitStack() as settings:
            settings.enter_context(TorchAdapter("float32").scope())
            settings.enter_context(torch.autograd.set_detect_anomaly(False))
            if "torch._dynamo" in sys.modules:  # else nothing has been compiled
                settings.enter_context(torch.compiler.set_stance("force_eager"))
            if wide:
                settings.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float64)
                settings.enter_context(_InFloat64())  # type: ignore[no-untyped-call]
            yield

    def is_variable(self, thing: object) -> bool:
        return isinstance(thing, Tensor) and thing.layout == torch.strided and not thing.is_inference()

    def is_weight(self, thing: Any) -> bool:
        return super().is_weight(thing) and thing.is_leaf

    @contextmanager
    def borrowed(self, thing: Any, wide: bool) -> Iterator[None]:
        if not self.is_variable(thing):
            yield
            return
        data, grad = thing.data, thing.grad if thing.is_leaf else None
        # A graph of the user's that waits for its backward pass counts the writes to each tensor.
        with torch.autograd.grad_mode._unsafe_preserve_version_counter(thing):
            try:
                if thing.is_leaf:
                    thing.grad = None
                thing.data = data.to(torch.float64 if wide and data.dtype in NARROW else data.dtype, copy=True)
                yield
            finally:
                thing.data = data
                if thing.is_leaf:
                    thing.grad = grad

    def assign(self, variable: Tensor, tensor: Tensor) -> Tensor:
        variable.data = tensor
        if variable.is_leaf:
            variable.grad = None
        return variable

    def random_state(self) -> object:
        return torch.get_rng_state().numpy().tobytes()

    @contextmanager
    def replayed(self, things: Sequence[object], draws: bool) -> Iterator[None]:
        generators = [torch.default_generator, *torch.cuda.default_generators]
        generators += [thing for thing in things if isinstance(thing, torch.Generator)]
        states = [generator.get_state() for generator in generators]
        try:
            yield
        finally:
            for generator, state in zip(generators, states, strict=True):
                generator.set_state(state)

    def parts(self, thing: Any) -> list[object]:
        if isinstance(thing, torch.nn.Module):
            return [*thing.children(), *thing.parameters(False), *thing.buffers(False)]
        return [thing._init_fn, thing._backward_fn] if isinstance(thing, CustomOpDef) else []

    def is_a_holder(self, thing: object) -> bool:
        return isinstance(thing, torch.nn.Module) and not isinstance(thing, torch.jit.ScriptModule)

    def weights(self, thing: object) -> dict[str, Any] | None:
        return dict(thing.named_parameters()) if isinstance(thing, torch.nn.Module) else None

    def frozen_row(self, layer: object) -> tuple[Any, int] | None:
        if isinstance(layer, torch.nn.Embedding | torch.nn.EmbeddingBag) and layer.padding_idx is not None:
            return layer.weight, layer.padding_idx
        return None

    def entry(self, thing: Any) -> Entry | None:
        owner = thing.__self__ if getattr(thing, "__name__", "") == "apply" and inspect.ismethod(thing) else thing
        if isinstance(owner, torch.autograd.Function):
            owner = type(owner)
        if isinstance(owner, type) and issubclass(owner, torch.autograd.Function):
            names = _positional(owner.forward)
            takes_context = owner.setup_context is torch.autograd.Function.setup_context
            return Entry(owner.apply, owner.__name__, names[takes_context:], is_custom=True)
        if isinstance(thing, torch.nn.Module):
            return Entry(thing, type(thing).__name__, _positional(thing.forward))
        op = thing._opoverload if isinstance(thing, CustomOpDef) else thing
        op = op.default if isinstance(op, OpOverloadPacket) and list(op) == ["default"] else op
        if isinstance(op, OpOverload):
            names = [argument.name for argument in op._schema.arguments if not argument.kwarg_only]
            return Entry(op, op._schema.name, names, is_custom=op.namespace not in BUILT_IN_OPS)
        return None

    def require_weights(self, things: Sequence[object]) -> None:
        if any(map(torch.nn.parameter.is_lazy, things)):  # type: ignore[arg-type]
            raise InputError(f"A lazy module {UNBUILT}")

    def custom_call(self, frame: FrameType) -> CustomCall | None:
        if frame.f_code.co_name not in ("apply", "__call__") or not is_within(frame.f_globals.get("__name__"), "torch"):
            return None
        known = frame.f_locals
        owner = known.get("cls", known.get("self"))
        is_a_function = isinstance(owner, type) and not is_within(owner.__module__, "torch")
        op = self.entry(owner) if is_a_function or isinstance(owner, OpOverload | OpOverloadPacket) else None
        if op is None or not op.is_custom or "kwargs" not in known:
            return None
        return CustomCall(op, op.function, known["args"], known["kwargs"])


def _positional(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled code may not say
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


class _Mode(TorchDispatchMode):  # type: ignore[no-untyped-call]
    """It sees each operation below autograd, and so in backward passes too."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping it means importing it, which takes seconds


class _InPieces(_Mode):  # type: ignore[no-untyped-call]
    """Each operation is also run as torch itself spells it in simpler ones, to see the values between."""

    def __init__(self, note: Callable[[object], None], depth: int = 3) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.note, self.depth = note, depth

    def __torch_dispatch__(self, func: OpOverload, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        draws = torch.Tag.nondeterministic_seeded in func.tags
        if self.depth and func in decomposition_table and not func.is_view and not draws:
            copies = _pytree.tree_map_only(Tensor, torch.clone, (args, kwargs))  # it may write into them
            with suppress(Exception), _InPieces(self.note, self.depth - 1):
                decomposition_table[func](*copies[0], **copies[1])
        result = func(*args, **kwargs)
        if "empty" in str(func):  # its memory may still hold numbers of an earlier run
            result.zero_()
        for part in _pytree.tree_leaves(result):
            self.note(part)
        return result


class _InFloat64(_Mode):  # type: ignore[no-untyped-call]
    """Every narrow float that an operation meets or makes is widened."""

    def __torch_dispatch__(self, func: OpOverload, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:  # it must share its input's memory
            return func(*args, **kwargs)
        written = int(func._schema.is_mutable)
        args = (*args[:written], *map(_wide, args[written:]))
        if "dtype" in kwargs:
            kwargs = kwargs | {"dtype": _wide(kwargs["dtype"])}
        result = func(*args, **kwargs)
        return result if written else _wide(result)


def _wide(thing: Any) -> Any:
    if isinstance(thing, Tensor):
        return thing.double() if thing.dtype in NARROW else thing
    if type(thing) in (list, tuple):
        return type(thing)(map(_wide, thing))
    return torch.float64 if isinstance(thing, torch.dtype) and thing in NARROW else thing
