"""Quantities as people read them."""


def format_bytes(count: float) -> str:
    """Decimal units, as disks are sold: 1_500_000 is '1.5 MB'."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.1f} TB"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
