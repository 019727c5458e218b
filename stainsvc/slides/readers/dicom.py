"""DICOM whole-slide series, including those that OpenSlide refuses for bending the standard."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from pydicom import Dataset

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError, StainsvcError, describe
from stainsvc.slides.geometry import Size, ceil_div
from stainsvc.slides.limits import check_plane_count, check_slide_size, check_tile_size
from stainsvc.slides.pixel_size import PixelSize, stated_pixel_size
from stainsvc.slides.readers.dicom_frames import Frames
from stainsvc.slides.readers.dicom_series import is_level, is_resampled, read_header, tolerating_bad_values
from stainsvc.slides.readers.reader import ALL_PARTS, AS_RGB, COPY_AGAIN, SlideInfo, TiledReader
from stainsvc.slides.readers.tiles import TileGrid


class DicomReader(TiledReader):
    """The levels of one series, and the middle focal plane of each tile."""

    def __init__(self, path: Path, files: Sequence[Path]) -> None:
        with ExitStack() as opened, tolerating_bad_values():
            by_size: dict[Size, dict[str, _Instance]] = defaultdict(dict)
            for file in files:
                if instance := _open_instance(file, opened):
                    by_size[instance.size][instance.header.SOPInstanceUID] = instance  # a second copy counts once
            if not by_size:
                cause = "its DICOM series holds no whole-slide image, only a label, overview or other object"
                raise InputError(path, cause, "Put all the files of the slide in one folder.")
            levels = [_Level(list(by_size[size].values())) for size in sorted(by_size, reverse=True)]
            _check_is_one_scan(path, levels)
            levels[0].check_has_all_parts()
            self._grids = [TileGrid(level.first.size, level.first.frames.size, level.tile) for level in levels]
            self.info = _describe(levels)
            self._opened = opened.pop_all()


class _Instance:
    """One file, and the tiles of its level that it holds."""

    def __init__(self, path: Path, header: Dataset, frames: Frames) -> None:
        self.path, self.header, self.frames = path, header, frames
        self.size = int(header.TotalPixelMatrixColumns), int(header.TotalPixelMatrixRows)
        check_slide_size(path, self.size)
        check_tile_size(path, frames.size, self.size, "frame")
        self._columns = ceil_div(self.size[0], frames.size[0])
        self._rows = ceil_div(self.size[1], frames.size[1])
        self._per_plane = self._columns * self._rows
        self._planes = int(header.get("TotalPixelMatrixFocalPlanes") or 1)
        check_plane_count(path, self._planes)
        self._skipped = int(header.get("ConcatenationFrameOffsetNumber") or 0)
        self.placed = self._place_frames()
        """For a sparse file, the height and number of the frames at each row and column."""
        # Some converters state neither the order nor the places of their frames, and write them column by column.
        self._by_columns = not (self.placed or header.get("DimensionOrganizationType")) and frames.run_down_columns()

    def frames_at(self, row: int, column: int) -> list[tuple[float, int]]:
        if self.placed:
            return self.placed.get((row, column), [])
        first = (column * self._rows + row if self._by_columns else row * self._columns + column) - self._skipped
        numbers = (first + plane * self._per_plane for plane in range(self._planes))
        return [(0, number) for number in numbers if 0 <= number < self.frames.count]

    def _place_frames(self) -> dict[tuple[int, int], list[tuple[float, int]]]:
        placed = defaultdict(list)
        is_full = self.header.get("DimensionOrganizationType") == "TILED_FULL"
        groups = () if is_full else self.header.get("PerFrameFunctionalGroupsSequence") or ()
        for number, group in enumerate(groups):
            position = _first(group, "PlanePositionSlideSequence") or _shared(self.header, "PlanePositionSlideSequence")
            if "RowPositionInTotalImagePixelMatrix" not in position:
                return {}
            column, right = divmod(position.ColumnPositionInTotalImagePixelMatrix - 1, self.frames.size[0])
            row, down = divmod(position.RowPositionInTotalImagePixelMatrix - 1, self.frames.size[1])
            if right or down:
                raise InputError(self.path, "its frames do not lie on a grid", AS_RGB)
            placed[row, column].append((float(position.get("ZOffsetInSlideCoordinateSystem") or 0), number))
        return dict(placed)

    def frames_needed(self) -> int:
        return 0 if self.placed else self._per_plane * self._planes


class _Level:
    """The files of one size: the parts of a concatenation, or one for each focal plane."""

    def __init__(self, instances: list[_Instance]) -> None:
        self.instances = sorted(instances, key=lambda each: int(each.header.get("InstanceNumber") or 0))
        self.first = self.instances[0]

    def tile(self, row: int, column: int) -> Pixels | None:
        if stack := self._stack(row, column):
            frames, number = stack[len(stack) // 2]
            return frames.decode(number)
        if not self.first.placed:
            raise ValueError("no file of the series holds this tile")
        return None

    def count_planes(self) -> int:
        """By the frames that share a place: their heights also vary within one plane, as the focus follows tissue."""
        places = {(0, 0)}.union(*(instance.placed for instance in self.instances))
        return max(len(self._stack(*place)) for place in places)

    def check_has_all_parts(self) -> None:
        path, header = self.first.path, self.first.header
        numbers = {int(each.header.get("InConcatenationNumber") or 1) for each in self.instances}
        total = max(int(header.get("InConcatenationTotalNumber") or 1), *numbers)
        if missing := next((number for number in range(1, total + 1) if number not in numbers), None):
            raise InputError(
                path, f"is incomplete: part {missing} of {total} of its full resolution is missing", ALL_PARTS
            )
        held, needed = sum(each.frames.count for each in self.instances), self.first.frames_needed()
        if held < needed:
            raise InputError(path, f"is incomplete: it has {held:,} of the {needed:,} frames it needs", ALL_PARTS)

    def _stack(self, row: int, column: int) -> list[tuple[Frames, int]]:
        found = [(z, each.frames, number) for each in self.instances for z, number in each.frames_at(row, column)]
        return [(frames, number) for _, frames, number in sorted(found, key=lambda frame: frame[0])]


def _open_instance(path: Path, opened: ExitStack) -> _Instance | None:
    """None for a label or the like. An error names this file, not the series."""
    try:
        with path.open("rb") as file:
            header = read_header(file)
            start = file.tell()
        if not is_level(header):
            if "VOLUME" in (header.get("ImageType") or ()) or "SOPInstanceUID" not in header:
                raise EOFError("the header ends early")
            return None
        frames = Frames(path, header, start)
        opened.callback(frames.close)
        return _Instance(path, header, frames)
    except (StainsvcError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:
        raise InputError(path, f"is truncated or damaged ({describe(error)})", COPY_AGAIN) from error


def _check_is_one_scan(path: Path, levels: list[_Level]) -> None:
    """Some converters give many slides one series UID, and all but the largest would pass for its levels."""
    width, height = levels[0].first.size
    for level in levels[1:]:
        other = level.first
        slack = max(other.frames.size) * (1 + height / width)  # a level may be padded to whole tiles
        if abs(other.size[1] - height * other.size[0] / width) > slack:
            cause = f"shares its DICOM series with {other.path.name}, which shows another area"
            raise InputError(path, cause, "Put each scan in a folder of its own.")


def _describe(levels: list[_Level]) -> SlideInfo:
    first = levels[0].first
    optics = _first(first.header, "OpticalPathSequence")
    cut = next((each.path for each in levels[0].instances if not each.frames.is_complete()), None)
    return SlideInfo(
        format="dicom",
        levels=tuple(level.first.size for level in levels),
        tile_size=first.frames.size,
        pixel_size=_pixel_size(first.header),
        magnification=float(optics.get("ObjectiveLensPower") or 0),
        profile=optics.get("ICCProfile"),
        focal_planes=levels[0].count_planes(),
        reduced=is_resampled(first.header),
        truncation=f"the frames of {cut.name} do not all lie within its {cut.stat().st_size:,} bytes" if cut else None,
    )


def _pixel_size(header: Dataset) -> PixelSize | None:
    with suppress(AttributeError, TypeError, ValueError):  # absent, or not two numbers
        between_rows, between_columns = _shared(header, "PixelMeasuresSequence").PixelSpacing  # mm
        return stated_pixel_size(1000 * between_columns, 1000 * between_rows)
    return None


def _shared(header: Dataset, sequence: str) -> Dataset:
    return _first(_first(header, "SharedFunctionalGroupsSequence"), sequence)


def _first(parent: Dataset, sequence: str) -> Dataset:
    """A sequence's first item, or an empty one."""
    return next(iter(parent.get(sequence) or ()), Dataset())
