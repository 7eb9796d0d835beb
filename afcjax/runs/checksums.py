"""CRC-32 checksums, which show that a file or a JSON record has changed since it was written."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

OWN_CHECKSUM = "checksum"
_BLOCK_BYTES = 1 << 20


def of_file(path: Path, size: int | None = None) -> int:
    """The checksum of a file, or of its first `size` bytes. It is read a block at a time."""
    checksum = 0
    left = path.stat().st_size if size is None else size
    with path.open("rb") as file:
        while block := file.read(min(left, _BLOCK_BYTES)):
            checksum = zlib.crc32(block, checksum)
            left -= len(block)
    return checksum


def _of_record(record: Mapping[str, Any]) -> int:
    # Of the values and not the text, so that other line endings are no damage.
    values = {name: value for name, value in record.items() if name != OWN_CHECKSUM}
    return zlib.crc32(json.dumps(json.loads(json.dumps(values)), sort_keys=True).encode())


def to_json(record: Mapping[str, Any]) -> bytes:
    """A record as JSON that holds its own checksum."""
    return json.dumps({**record, OWN_CHECKSUM: _of_record(record)}, indent=1).encode() + b"\n"


def is_intact(record: Mapping[str, Any]) -> bool:
    """Whether a record that was parsed from `to_json` still matches its checksum."""
    return record.get(OWN_CHECKSUM) == _of_record(record)
