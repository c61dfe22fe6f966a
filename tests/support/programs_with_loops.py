"""Random losses with loops and branches, so small that a page shows every entry of every value."""

import runpy

import numpy as np

VECTORS = (
    "np.tanh({v})",
    "np.sin({v}) * {v}",
    "{v} + {s}",
    "{s} * {v} / 2",
    "A @ {v}",
    "np.maximum({v}, 0.1)",
    "1 / (1 + np.exp(-{v}))",
    "{v} - x",
    "{v}[::-1] * {v}",
    "np.where(x > 0, {v}, -{v})",
    "special.softmax({v})",
)
SCALARS = (
    "np.mean({v})",
    "{v} @ x",
    "{v}[1] * {s}",
    "np.cos({s})",
    "np.log(np.sum(np.exp({v})))",
    "np.max({v})",
    "np.log(special.softmax({v})[1])",
    "np.log(1 + np.exp({s}))",
)


def random_program(seed, folder):
    """The loss, and a point w, b."""
    rng = np.random.default_rng(seed)

    def filled(forms):
        return str(rng.choice(forms)).format(v=rng.choice(["h", "h", "w"]), s=rng.choice(["s", "b"]))

    def block(depth):
        lines = []
        for _ in range(rng.integers(1, 3)):
            kind = rng.integers(4 if depth else 2)
            if kind == 0:
                lines.append(f"h = {filled(VECTORS)}")
            elif kind == 1:
                lines.append(f"s = s + {filled(SCALARS)}")
            else:
                lines += (loop if kind == 2 else branch)(depth - 1)
        return lines

    def indented(lines):
        return ["    " + line for line in lines]

    def loop(depth):
        return [f"for _ in range({rng.integers(2, 4)}):", *indented(block(depth))]

    def branch(depth):
        return [f"if {filled(SCALARS)} > 0.2:", *indented(block(depth)), "else:", *indented(block(depth))]

    body = ["h = w * x", "s = b * 2", *loop(1), *branch(1), *block(2), "return np.sum(h * w) + s**2"]
    (folder / "random_program.py").write_text(
        "import numpy as np\nfrom scipy import special\n"
        f"A = np.array({rng.normal(size=(3, 3)).round(2).tolist()})\n"
        f"x = np.array({rng.normal(size=3).round(2).tolist()})\n"
        "def loss(w, b):\n" + "\n".join(indented(body)) + "\n"
    )
    return runpy.run_path(str(folder / "random_program.py"))["loss"], rng.normal(size=3), float(rng.normal())
