VERSION = "0.1.0"
SOFTWARE = f"stainsvc {VERSION}"
