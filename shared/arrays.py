"""Turn what users pass as features and targets into clean arrays, or say what is wrong with it."""

import math
import numbers

import numpy as np
import psutil
from numpy.typing import ArrayLike, DTypeLike

from gradparity.shared.errors import InputError
from gradparity.shared.text import entry_name
from gradparity.shared.types import Array

MOST_CLASSES = 20  # whole numbers with more distinct values than this are taken for a measurement


def require_memory(what: str, n_bytes: float, advice: str) -> None:
    """Refuse at once what could only end in swapping or a kill."""
    total = psutil.virtual_memory().total
    if n_bytes > total:
        raise InputError(
            f"{what} would need about {n_bytes / 1e9:,.0f} GB, and this machine has {total / 1e9:,.0f} GB. {advice}"
        )


def _as_array(name: str, value: ArrayLike) -> Array:
    if hasattr(value, "toarray"):
        raise InputError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked entries. Fill them in, or drop those rows.")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array: its rows differ in length.") from error


def finite_array(name: str, value: ArrayLike, dtype: DTypeLike | None = None, share: bool = False) -> Array:
    """A finite floating-point copy of `value`. With no `dtype`, float32 stays and the rest become float64."""
    raw = _as_array(name, value)
    if raw.dtype.kind not in "biuf":
        for index, entry in np.ndenumerate(raw):
            if raw.dtype.kind != "O" or isinstance(entry, complex | str) or not hasattr(entry, "__float__"):
                shown = entry.item() if isinstance(entry, np.generic) else entry
                raise InputError(f"{entry_name(name, index)} is {shown!r}, where a real number is needed.")
    if dtype is None:
        dtype = np.float32 if raw.dtype == np.float32 else np.float64
    with np.errstate(all="ignore"):
        frozen = share and raw.flags.owndata and not raw.flags.writeable  # nobody can change it behind our back
        array = np.array(raw, dtype=dtype, order="C", copy=None if frozen else True)
        # A sum is finite only if every entry is, and it needs no second array.
        suspect = not math.isfinite(array.sum())
    if suspect and not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0])
        entry = float(raw[index])
        if np.isfinite(entry):
            raise InputError(f"{entry_name(name, index)} is {entry:g}, too large for {array.dtype}.")
        cause = "NaN" if np.isnan(entry) else "infinite"
        raise InputError(f"{entry_name(name, index)} is {cause}. Every value must be finite.")
    return array


def features(X: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """`X` as an (n, d) array. A 1-D `X` is n rows of one feature."""
    array = finite_array("X", X, dtype, share=True)
    if array.ndim not in (1, 2):
        raise InputError(f"X must be a table of rows and features; got shape {array.shape}.")
    if array.size == 0:
        raise InputError("X has no rows." if len(array) == 0 else "X has no features.")
    return array.reshape(len(array), -1)


def _one_per_row(y: Array, n: int) -> Array:
    if y.ndim not in (1, 2) or 0 in y.shape[1:]:
        raise InputError(f"y must hold one value or one row for each row of X; got shape {y.shape}.")
    if len(y) != n:
        raise InputError(f"X has {n} rows but y has {len(y)}: their lengths must match.")
    return y


def real_targets(y: ArrayLike, n: int) -> Array:
    """Regression targets, shaped (n,) or (n, k)."""
    return _one_per_row(finite_array("y", y), n)


def suited_model(y: ArrayLike, are_labels: bool = False) -> str:
    """Linear for measurements, logistic for two classes, and softmax for more."""
    targets = _as_array("y", y)
    if targets.ndim == 2 and targets.shape[1] > 1:
        T = finite_array("y", targets)
        count = T.shape[1]
        are_labels = bool(np.isin(T, (0, 1)).all() and (T.sum(axis=1) == 1).all())
    else:
        values = np.unique(_plain_labels(targets.ravel()))
        count, half = len(values), max(2, targets.size / 2)
        if values.dtype.kind in "iu" and count and values[0] in (0, 1) and values[-1] - values[0] == count - 1:
            are_labels |= count <= max(half, MOST_CLASSES)  # positions in a list of classes
        if values.dtype.kind in "iuf":
            are_labels |= count <= min(half, MOST_CLASSES) and not (values % 1).any()
        else:
            are_labels = True
    if not are_labels:
        return "linear"
    return "logistic" if count == 2 else "softmax"


def class_targets(y: ArrayLike, n: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's position among them. `y` holds labels or one-hot rows."""
    labels = _one_per_row(_as_array("y", y), n)
    if labels.ndim == 2 and labels.shape[1] > 1:
        classes, codes = np.arange(labels.shape[1]), _hot_columns(finite_array("y", labels))
    else:
        if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
            labels = np.asarray(y, dtype=object)  # in a list of text, NumPy would spell NaN as a label
        labels = _plain_labels(labels.ravel())
        classes = np.unique(labels)  # a few classes are found and looked up sooner than all rows are sorted
        codes = np.searchsorted(classes, labels)
        _refuse_measurements(classes, codes)
    if codes.min() == codes.max():
        raise InputError(f"y has only one class ({classes.tolist()[codes[0]]!r}). A classifier needs two or more.")
    return classes, codes


def _hot_columns(T: Array) -> Array:
    bad = ((T != 0) & (T != 1)).any(axis=1) | (T.sum(axis=1) != 1)
    if bad.any():
        raise InputError(f"A 2-D y must be one-hot, but row {bad.argmax()} is not a single 1 among zeros.")
    return np.asarray(T.argmax(axis=1))


def _plain_labels(labels: Array) -> Array:
    """Labels as all text or all finite numbers, so that they can be sorted."""
    if labels.dtype.kind == "O":
        entries = labels.tolist()
        kinds = str if any(isinstance(entry, str) for entry in entries) else (numbers.Real, np.bool_)
        for row, entry in enumerate(entries):
            if not isinstance(entry, kinds):
                raise InputError(f"y[{row}] is {entry!r}: a label is missing, or text and numbers are mixed.")
        labels = np.array(entries)
    if labels.dtype.kind not in "biuSUT":
        return finite_array("y", labels)
    return labels


def _refuse_measurements(classes: Array, codes: Array) -> None:
    if classes.dtype.kind != "f":
        return
    fractional = (classes != np.round(classes)).any()
    # Whole numbers can be measurements too (ages, prices): many values, lots of them seen only once.
    seen_once = np.mean(np.bincount(codes) == 1)
    if fractional or (len(classes) > 20 and seen_once > 0.25 and classes[0] not in (0, 1)):
        raise InputError(
            f"y looks continuous ({len(classes)} distinct values from {classes[0]:g} to {classes[-1]:g}), "
            "and a classifier needs classes. Use the linear model, or give the classes as integers or text."
        )


def rows_of_numbers(name: str, value: ArrayLike) -> Array:
    """A copy with a row for each example, in any shape. Whole numbers stay whole, as they may be positions."""
    raw = _as_array(name, value)
    array = np.array(raw) if raw.dtype.kind in "biu" else finite_array(name, raw, share=True)
    if array.ndim == 0 or len(array) == 0:
        raise InputError(f"{name} must have a row for each example; got shape {array.shape}.")
    return array
