"""Message sizes in bytes."""

import re
from collections.abc import Collection

KB = 1 << 10
MB = 1 << 20

HOST = (8, KB, 32 * KB, MB, 16 * MB, 128 * MB)
GPU = (16, KB, 32 * KB, MB, 16 * MB, 256 * MB)


def parse(text: str) -> int:
    """Reads a size such as 8, 32K or 16M."""
    match = re.fullmatch(r"(\d+)([KM]?)B?", text.upper())
    size = int(match[1]) * {"": 1, "K": KB, "M": MB}[match[2]] if match else 0
    if not 0 < size <= 1024 * MB or size % 8:
        raise ValueError(f"{text} is not a size; expected a multiple of 8 up to 1024M, such as 32K")
    return size


def name(size: int) -> str:
    if size % MB == 0:
        return f"{size // MB} MB"
    return f"{size // KB} KB" if size % KB == 0 else f"{size} B"


def span(sizes: Collection[int]) -> str:
    return " to ".join(dict.fromkeys(map(name, (min(sizes), max(sizes)))))
