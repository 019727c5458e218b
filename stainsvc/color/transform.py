"""What a fit gives: something frozen that turns pictures into normalized pictures."""

from abc import abstractmethod
from typing import Any, Self

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import PluginError, UsageError
from stainsvc.base.records import Record
from stainsvc.base.tensor_files import UNREADABLE, digest_of, pack, unpack
from stainsvc.color.pictures import Picture, PictureStep, through_levels


class Transform(PictureStep, Record):
    """Either a ColorMap or a TileTransform. Calling it gives a normalized copy of a picture or a batch.

    A subclass declares its fitted numbers as fields, of the type `Array` where they are many, and may keep
    whatever it derives from them in cached properties. It can be shared between threads, pickled and stored.
    """

    def _change(self, rgb: Picture) -> Picture:
        return through_levels(self._map_pixels, rgb)

    @abstractmethod
    def _map_pixels(self, rgb: Pixels) -> Pixels: ...

    @property
    def digest(self) -> str:
        return digest_of(self._stored())

    def to_bytes(self) -> bytes:
        return pack(self._stored())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Nothing is imported, so the plugin that defines the transform must be loaded already."""
        try:
            stored = unpack(content)
            return cls._named(stored["type"]).model_validate(stored["fields"])
        except UNREADABLE as error:
            raise UsageError("This is not a stored transform, or is a damaged one. Fit the slide again.") from error

    @classmethod
    def _named(cls, name: str) -> type[Self]:
        candidates = [cls]
        while candidates:
            candidate = candidates.pop()
            if candidate._type_name() == name:
                return candidate
            candidates += candidate.__subclasses__()
        raise PluginError(f"No loaded plugin defines {name:.200}. Install the same plugins on every machine.")

    @classmethod
    def _type_name(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    def _stored(self) -> dict[str, Any]:
        return {"type": self._type_name(), "fields": self.model_dump()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transform) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __getstate__(self) -> dict[Any, Any]:
        return {**super().__getstate__(), "__dict__": self._fields()}

    def __copy__(self) -> Self:
        return self.model_construct(**self._fields())

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.__copy__()

    def _fields(self) -> dict[str, Any]:
        """The state without what is cached, which is large and would be wrong in an updated copy."""
        return {name: getattr(self, name) for name in type(self).model_fields}
