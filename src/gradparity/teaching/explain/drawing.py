"""Where each box and arrow of the graph goes.

Operations run down one column in the order in which they ran. An input sits to the left of its first
use, and an arrow that skips rows bows out to the right.
"""

from dataclasses import dataclass

from gradparity.teaching.explain.page_parts import Box

WIDTH, INPUT_WIDTH, HEIGHT, ROW, GAP = 170, 104, 36, 54, 34
LEFT = INPUT_WIDTH + GAP + 2
MAX_BOW = 70


@dataclass(frozen=True)
class Drawing:
    boxes: list[tuple[Box, int, int, int]]  # each with x, y and width
    arrows: list[tuple[Box, Box, str]]  # from, to, and an SVG path
    width: int
    height: int


def draw(boxes: list[Box]) -> Drawing:
    operations = [box for box in boxes if not box.is_input]
    top: dict[Box, int] = {}
    y = 4
    for box in operations:
        inputs = [source for source in box.sources if source.is_input and source not in top]
        for i, source in enumerate(inputs):
            top[source] = y + i * (HEIGHT + 8)
        extra = max(0, len(inputs) - 1) * (HEIGHT + 8)
        top[box] = y + extra // 2
        y += ROW + extra
    for box in boxes:
        if box not in top:  # a parameter that no step uses
            top[box], y = y, y + ROW
    arrows = []
    for row, box in enumerate(operations):
        for source in box.sources:
            start, end = top[source] + HEIGHT // 2, top[box] + HEIGHT // 2
            if source.is_input:
                middle = LEFT - GAP // 2
                path = f"M{INPUT_WIDTH + 2},{start} C{middle},{start} {middle - 8},{end} {LEFT},{end}"
            elif operations.index(source) == row - 1:
                path = f"M{LEFT + WIDTH // 2},{top[source] + HEIGHT} V{top[box]}"
            else:
                x = LEFT + WIDTH
                bow = x + min(MAX_BOW, 14 + abs(end - start) // 5)
                path = f"M{x},{start + 6} C{bow},{start + 6} {bow},{end - 6} {x},{end - 6}"
            arrows.append((source, box, path))
    placed = [(box, 2, y, INPUT_WIDTH) if box.is_input else (box, LEFT, y, WIDTH) for box, y in top.items()]
    return Drawing(placed, arrows, LEFT + WIDTH + MAX_BOW - 14, y)
