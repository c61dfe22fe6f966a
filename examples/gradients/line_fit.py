"""A line fit in plain Python, with a common slip. Run: gradparity check examples/gradients/line_fit.py"""

points = [(1, 1.2), (2, 1.9), (3, 3.2), (4, 3.8), (5, 5.1)]
a, b = 0, 0


def loss(a, b):
    return sum((a * x + b - y) ** 2 for x, y in points) / len(points)


def gradient_a(a, b):
    return sum(2 * (a * x + b - y) * x for x, y in points)


def gradient_b(a, b):
    return sum(2 * (a * x + b - y) for x, y in points)
