"""How derived source recognises a function, a table or an object. `gradparity derive` copies this into its output.

A name would not do: all lambdas have the same one, and a closure changes with what it holds.
"""

import dis
import hashlib
import sys
import types
from typing import Any

import numpy as np


def fingerprint(thing: object) -> str:
    """A short code that changes if anything in `thing` does, or anything that it refers to."""
    digest, waiting = hashlib.sha256(), [thing]
    seen: dict[int, tuple[int, object]] = {}
    while waiting:
        item = waiting.pop()
        digest.update(type(item).__name__.encode())
        if item is None or isinstance(item, int | float | complex | str | np.generic):
            digest.update(repr(item).encode())
        elif isinstance(item, bytes):
            digest.update(item)
        elif type(item) is tuple:  # Python may or may not share equal tuples, so they are read each time
            waiting += [len(item), *item]
        elif id(item) in seen:
            waiting.append(seen[id(item)][0])
        else:
            seen[id(item)] = len(seen), item  # kept alive, so that no id is used twice
            waiting.append(contents_of(item))
    return digest.hexdigest()[:16]


def contents_of(x: Any) -> object:
    """What x is made of, one level down."""
    if isinstance(x, np.ndarray):
        entries = np.asarray(x)
        if x.dtype.kind == "f":
            entries = np.where(np.isnan(entries), np.nan, entries)  # NaN has many bit patterns
        raw = tuple(entries.flat) if x.dtype.hasobject else entries.tobytes()
        return str(x.dtype), x.shape, raw, getattr(x, "mask", None)
    if type(x) in (dict, types.MappingProxyType):
        return tuple(x.items())
    if type(x) is list:
        return tuple(x)
    if type(x) in (set, frozenset):
        return tuple(sorted(x, key=repr))
    if isinstance(x, types.FunctionType | types.CodeType | types.ModuleType | type):
        return definition_of(x)
    if isinstance(x, types.MethodType | staticmethod | classmethod):
        return x.__func__, getattr(x, "__self__", None)
    if isinstance(x, np.ufunc) and x.__name__.isidentifier():  # not one from np.frompyfunc, which hides its function
        return x.__name__
    if isinstance(x, property):
        return x.fget
    if hasattr(type(x), "iloc"):  # pandas
        return tuple(map(tuple, x.axes)), str(np.ravel(x.dtypes).tolist()), x.to_numpy()
    try:
        parts = x.__reduce_ex__(4)  # what pickle would keep
    except Exception as error:
        if hasattr(x, "write") or hasattr(x, "acquire"):  # a log or a lock, which holds no numbers
            return None
        raise ValueError(f"This source holds only for what it can recognise, not a {type(x).__name__}.") from error
    if isinstance(parts, str):  # a compiled or cached function
        return parts, getattr(x, "__wrapped__", None)
    return parts[:3], tuple(tuple(items or ()) for items in parts[3:5])


def definition_of(x: Any) -> object:
    """A function, class or module by its code and all that the code reads. An installed one goes by its name."""
    if isinstance(x, types.CodeType):
        return x.co_code, x.co_consts, x.co_names, x.co_varnames
    module = x if isinstance(x, types.ModuleType) else sys.modules.get(x.__module__)
    home = getattr(module, "__name__", "")
    installed = home.partition(".")[0] in sys.stdlib_module_names or "-packages" in str(getattr(module, "__file__", ""))
    if isinstance(x, types.FunctionType):
        held = tuple(cell.cell_contents for cell in x.__closure__ or () if not repr(cell).endswith("empty>"))
        if installed and x.__globals__ is vars(module):
            return home, x.__qualname__, held, x.__defaults__
        read = tuple(x.__globals__.get(name) for name in globals_in(x.__code__))
        return x.__code__, held, x.__defaults__, x.__kwdefaults__, vars(x), read
    if installed:
        return home, x.__name__
    members = [(key, item) for key, item in vars(x).items() if key != "_abc_impl"]
    own = [(key, item) for key, item in members if not key.startswith("__") or isinstance(item, types.FunctionType)]
    return x.__name__, getattr(x, "__bases__", ()), tuple(own)


def globals_in(code: types.CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += globals_in(constant)
    return names


def attribute_names(x: object) -> list[str]:
    """Those that the object itself holds, in a dict or in slots."""
    slots = [key for key in dir(x) if isinstance(getattr(type(x), key, None), types.MemberDescriptorType)]
    return [key for key in slots if hasattr(x, key)] + list(getattr(x, "__dict__", ()))
