"""The least that OpenSlide takes for a slide of each scanner."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image

TILE = 64
_TILED = {"photometric": "rgb", "tile": (TILE, TILE), "metadata": None, "compression": "adobe_deflate"}


def _encoded(rgb, format, **options):
    file = io.BytesIO()
    Image.fromarray(rgb).save(file, format, **options)
    return file.getvalue()


def _restartable_jpeg(rgb):
    """Hamamatsu's tiles are the restart intervals of one large JPEG."""
    return _encoded(rgb, "JPEG", quality=95, subsampling=0, restart_marker_blocks=TILE // 8)


def _ini(sections):
    lines = (
        f"[{name}]\r\n" + "".join(f"{k}={v}\r\n" for k, v in entries.items()) for name, entries in sections.items()
    )
    return "".join(lines)


def write_mrxs(path, rgb, scanned, planes=1):
    """Lossless. `scanned` lists the row and column of each tile that is stored."""
    folder = path.with_suffix("")
    folder.mkdir(parents=True)
    path.write_bytes(_encoded(rgb[::8, ::8], "JPEG"))
    across, down = rgb.shape[1] // TILE, rgb.shape[0] // TILE
    data, records = [b"", b""], b""
    for number, (row, column) in enumerate(scanned):
        tile = _encoded(rgb[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE], "PNG")
        records += struct.pack("<4i", row * across + column, len(data[number % 2]), len(tile), number % 2)
        data[number % 2] += tile
    for number, content in enumerate(data):
        (folder / f"Data000{number}.dat").write_bytes(content)
    start = b"01.02" + b"slide-id"
    links = struct.pack("<7i", len(start) + 8, 0, len(start) + 12, 0, len(start) + 20, len(scanned), 0)
    (folder / "Index.dat").write_bytes(start + links + records)
    header = {
        "GENERAL": {
            "SLIDE_VERSION": "01.03",
            "SLIDE_ID": "slide-id",
            "IMAGENUMBER_X": across,
            "IMAGENUMBER_Y": down,
            "OBJECTIVE_MAGNIFICATION": 20,
        },
        "HIERARCHICAL": {
            "INDEXFILE": "Index.dat",
            "HIER_COUNT": 2,
            "NONHIER_COUNT": 0,
            "HIER_0_NAME": "Slide zoom level",
            "HIER_0_COUNT": 1,
            "HIER_0_VAL_0_SECTION": "LEVEL_0",
            "HIER_1_NAME": "Microscope focus level",
            "HIER_1_COUNT": planes,
        },
        "DATAFILE": {"FILE_COUNT": 2, "FILE_0": "Data0000.dat", "FILE_1": "Data0001.dat"},
        "LEVEL_0": {
            "IMAGE_CONCAT_FACTOR": 0,
            "OVERLAP_X": 0,
            "OVERLAP_Y": 0,
            "MICROMETER_PER_PIXEL_X": 0.25,
            "MICROMETER_PER_PIXEL_Y": 0.25,
            "IMAGE_FILL_COLOR_BGR": 0,
            "DIGITIZER_WIDTH": TILE,
            "DIGITIZER_HEIGHT": TILE,
            "IMAGE_FORMAT": "PNG",
        },
    }
    (folder / "Slidedat.ini").write_bytes(_ini(header).encode("utf-8-sig"))
    return path


def write_vms(path, rgb, planes=1):
    """Two JPEGs side by side, at 0.5 µm. The width must be a multiple of 8 tiles."""
    left, right = np.hsplit(rgb, 2)
    images = {"ImageFile": left, "ImageFile(1,0)": right, "MapFile": rgb[::8, ::8], "MacroImage": rgb[::4, ::4]}
    names = {key: f"{path.stem}_{number}.jpg" for number, key in enumerate(images)}
    for key, image in images.items():
        path.with_name(names[key]).write_bytes(_restartable_jpeg(image))
    layout = {"NoLayers": planes, "NoJpegColumns": 2, "NoJpegRows": 1}
    path.write_bytes(_ini({"Virtual Microscope Specimen": layout | names | _physical_size(rgb)}).encode())
    return path


def write_vmu(path, rgb):
    names = {"ImageFile": f"{path.stem}.ngr", "MapFile": f"{path.stem}_map.ngr"}
    for name, image in zip(names.values(), (rgb, rgb[::4, ::4]), strict=True):
        height, width, _ = image.shape
        header = struct.pack("<2s2x3i8xi", b"GN", width, height, width, 28)
        path.with_name(name).write_bytes(header + (image.astype("<u2") << 4).tobytes())
    layout = {"NoLayers": 1, "BitsPerPixel": 36, "PixelOrder": "RGB"}
    path.write_bytes(_ini({"Uncompressed Virtual Microscope Specimen": layout | names | _physical_size(rgb)}).encode())
    return path


def _physical_size(rgb):
    return {"PhysicalWidth": 500 * rgb.shape[1], "PhysicalHeight": 500 * rgb.shape[0], "SourceLens": 20}


def write_ndpi(path, planes):
    """A TIFF with 64-bit links, which tifffile cannot write. `planes` maps heights in nm to pictures."""
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for z, rgb in planes.items():
        strip, (height, width, _) = _restartable_jpeg(rgb), rgb.shape
        longs = {256: width, 257: height, 273: len(data), 278: height, 279: len(strip), 65420: 1}
        tags = [(code, 4, "I", value) for code, value in longs.items()]
        tags += [(code, 3, "I", value) for code, value in {258: 8, 259: 7, 262: 6, 277: 3}.items()]
        tags += [(271, 2, "4s", b""), (65421, 11, "f", 20), (65424, 9, "i", z)]
        data += strip
        struct.pack_into("<Q", data, link, len(data))
        data += struct.pack("<H", len(tags))
        data += b"".join(struct.pack(f"<HHI{form}", code, kind, 1, value) for code, kind, form, value in sorted(tags))
        link = len(data)
        data += bytes(8 + 4 * len(tags))
    path.write_bytes(data)
    return path


def write_leica(path, planes, offset, whole):
    """One scanned region at `offset` on a slide of size `whole`, both in pixels of 0.5 µm."""
    height, width, _ = planes[0].shape
    dimensions = "".join(
        f'<dimension sizeX="{width}" sizeY="{height}" r="0" z="{z}" ifd="{z}"/>' for z in range(len(planes))
    )
    description = f"""<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
        <collection sizeX="{500 * whole[0]}" sizeY="{500 * whole[1]}"><image>
        <pixels sizeX="{width}" sizeY="{height}">{dimensions}</pixels>
        <view sizeX="{500 * width}" sizeY="{500 * height}" offsetX="{500 * offset[0]}" offsetY="{500 * offset[1]}"/>
        <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings><illuminationSettings>
        <illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>
        </image></collection></scn>"""
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for rgb in planes:
            tiff.write(rgb, description=description, resolution=(20_000, 20_000), resolutionunit="centimeter", **_TILED)
    return path


def write_philips(path, rgb, unscanned):
    """`unscanned` lists the numbers of the tiles to leave out."""
    spacing = '<Attribute Name="DICOM_PIXEL_SPACING">"0.00025" "0.00025"</Attribute>'
    description = f"""<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">
        <Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">
        <Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing}
        <Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>
        <DataObject ObjectType="PixelDataRepresentation">{spacing}</DataObject>
        </Array></Attribute></DataObject></Array></Attribute></DataObject>"""
    write_sparse(path, rgb, unscanned, description=description, software="Philips DP v1.0")
    return path


def write_sparse(path, rgb, unscanned, **options):
    padded = np.pad(rgb, [(0, TILE), (0, TILE), (0, 0)])
    tiles = [padded[y : y + TILE, x : x + TILE] for y in range(0, len(rgb), TILE) for x in range(0, rgb.shape[1], TILE)]
    stored = (b"" if number in unscanned else zlib.compress(tile.tobytes()) for number, tile in enumerate(tiles))
    tifffile.imwrite(path, stored, shape=rgb.shape, dtype=rgb.dtype, **_TILED, **options)


def write_trestle(path, rgb):
    tifffile.imwrite(path, rgb, description="OverlapsXY= 0 0;Objective Power=10", software="MedScan", **_TILED)
    for suffix in (".Full", ".jpg"):
        path.with_suffix(suffix).write_bytes(_encoded(rgb[::4, ::4], "JPEG"))
    for suffix in (".sld", ".tif-0b"):
        path.with_suffix(suffix).write_bytes(b"\0")
    return path
