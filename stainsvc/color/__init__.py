"""Colour maths on plain arrays. Nothing here knows of slides or files."""
