"""Rectangles of pixels."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

Size: TypeAlias = tuple[int, int]
"""Width, then height."""


def ceil_div(length: int, step: int) -> int:
    return -(-length // step)


class Region(NamedTuple):
    """A rectangle whose top left pixel is (x, y)."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        """Rows and columns, to index an array with."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def shifted(self, right: int, down: int) -> "Region":
        return Region(self.x + right, self.y + down, self.width, self.height)

    def within(self, outer: "Region") -> "Region":
        """The same pixels, counted from the corner of `outer`."""
        return self.shifted(-outer.x, -outer.y)

    def margins_in(self, outer: "Region") -> list[tuple[int, int]]:
        """The rows above and below, then the columns left and right, that would pad this to `outer`."""
        rows, columns = self.within(outer).slices
        return [(rows.start, outer.height - rows.stop), (columns.start, outer.width - columns.stop)]

    def overlap(self, other: "Region") -> "Region":
        """The pixels in both; its area is 0 if there are none."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right = min(self.x + self.width, other.x + other.width)
        bottom = min(self.y + self.height, other.y + other.height)
        return Region(x, y, max(right - x, 0), max(bottom - y, 0))

    def tiles(self, size: Size) -> Iterator["Region"]:
        """The whole tiles that this touches, row by row, on a grid that starts at (0, 0)."""
        width, height = size
        for y in range(self.y - self.y % height, self.y + self.height, height):
            for x in range(self.x - self.x % width, self.x + self.width, width):
                yield Region(x, y, width, height)

    def pieces(self, size: Size) -> Iterator["Region"]:
        """This region, cut along that grid."""
        return (tile.overlap(self) for tile in self.tiles(size))

    def __str__(self) -> str:
        return f"x={self.x}, y={self.y} ({self.width} x {self.height} pixels)"
