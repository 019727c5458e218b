"""Pyramids, and the Zarr, TIFF and PNG writers."""
