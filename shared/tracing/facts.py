"""What a trace can come to rely on about a value, other than its numbers.

A loop over `w` is recorded as so many steps, so the trace holds only for that length. The tape notes each such fact,
and derived source tests it. A fact has the form of an operation: its forward source finds it out.
"""

from gradparity.shared.autodiff.operations import Operation

LENGTH = Operation("length", "x", "len(x)")
SHAPE = Operation("shape", "x", "np.shape(x)")
RANK = Operation("number of axes", "x", "np.ndim(x)")
TYPE = Operation("type", "x", "type(x).__name__")
DTYPE = Operation("dtype", "x", "np.result_type(x).name")
KIND = Operation("kind of dtype", "x", "np.result_type(x).kind")
SYMMETRY = Operation("symmetry", "x", "np.allclose(x, x.mT, rtol=0, atol=1e-12 * np.max(np.abs(x)))")

FACTS = (LENGTH, SHAPE, RANK, TYPE, DTYPE, KIND, SYMMETRY)
