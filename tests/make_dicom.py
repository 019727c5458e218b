"""Small DICOM whole-slide instances."""

from functools import partial

import imagecodecs
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate, encapsulate_extended
from pydicom.pixels.processing import convert_color_space

TILE = 64


def _ycbcr(rgb):
    return convert_color_space(rgb, "RGB", "YBR_FULL")


_j2k = partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True)
CODECS = {
    "raw": (uid.ExplicitVRLittleEndian, "RGB", np.ndarray.tobytes),
    "raw-implicit": (uid.ImplicitVRLittleEndian, "RGB", np.ndarray.tobytes),
    "raw-ycbcr": (uid.ExplicitVRLittleEndian, "YBR_FULL", lambda tile: _ycbcr(tile).tobytes()),
    "jpeg": (uid.JPEGBaseline8Bit, "YBR_FULL_422", partial(imagecodecs.jpeg8_encode, level=95)),
    "jpeg-rgb": (uid.JPEGBaseline8Bit, "RGB", partial(imagecodecs.jpeg8_encode, level=95, outcolorspace="RGB")),
    "j2k": (uid.JPEG2000Lossless, "RGB", partial(_j2k, mct=False)),
    "j2k-rct": (uid.JPEG2000Lossless, "YBR_RCT", partial(_j2k, mct=True)),
    "j2k-ycbcr": (uid.JPEG2000, "YBR_FULL", lambda tile: _j2k(_ycbcr(tile), mct=False)),
    "jpeg-ls": (uid.JPEGLSLossless, "RGB", imagecodecs.jpegls_encode),
}


def item(**values):
    dataset = Dataset()
    for name, value in values.items():
        setattr(dataset, name, value)
    return dataset


def write_dicom(
    path, *planes, codec="raw", series="1.2.3", kind="VOLUME/NONE", keep=None, sparse=False, table="basic", **values
):
    """`keep` lists the numbers of the frames to store. `table` is basic, extended, none, or split for none and
    two fragments a frame."""
    syntax, colors, encode = CODECS[codec]
    height, width, _ = planes[0].shape
    places = [(z, y, x) for z in range(len(planes)) for y in range(0, height, TILE) for x in range(0, width, TILE)]
    places = places if keep is None else [places[number] for number in keep]
    padded = np.pad(planes, [(0, 0), (0, TILE), (0, TILE), (0, 0)], "edge")
    frames = [bytes(encode(padded[z, y : y + TILE, x : x + TILE].copy())) for z, y, x in places]
    dataset = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[series, path.name]),
        SeriesInstanceUID=series,
        PatientName="Doe^Jane",
        ImageType=["ORIGINAL", "PRIMARY", *kind.split("/")],
        DimensionOrganizationType="TILED_SPARSE" if sparse else "TILED_FULL",
        TotalPixelMatrixColumns=width,
        TotalPixelMatrixRows=height,
        TotalPixelMatrixFocalPlanes=len(planes),
        NumberOfFrames=len(frames),
        Rows=TILE,
        Columns=TILE,
        SamplesPerPixel=3,
        PhotometricInterpretation=colors,
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        OpticalPathSequence=[item(ObjectiveLensPower=40)],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[item(PixelSpacing=[0.00026, 0.00025])])],
    )
    if sparse:
        dataset.PerFrameFunctionalGroupsSequence = [_position(*place) for place in places]
    if not syntax.is_compressed:
        dataset.PixelData = b"".join(frames)
    elif table == "extended":
        dataset.PixelData, dataset.ExtendedOffsetTable, dataset.ExtendedOffsetTableLengths = encapsulate_extended(
            frames
        )
    else:
        dataset.PixelData = encapsulate(frames, 2 if table == "split" else 1, has_bot=table == "basic")
    dataset.update(item(**values))
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=syntax))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def _position(z, y, x):
    position = item(
        ColumnPositionInTotalImagePixelMatrix=x + 1,
        RowPositionInTotalImagePixelMatrix=y + 1,
        ZOffsetInSlideCoordinateSystem=z + x / 1024,  # the focus follows the tissue
    )
    return item(PlanePositionSlideSequence=[position])
