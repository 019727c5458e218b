"""The built-in normalizers. They are found through entry points, like any other plugin."""
