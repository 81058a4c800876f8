"""Writes blocks of Prometheus's database directly. promtool would need a line of text for each of the 1,800 million
samples of a large cluster's week. Series that have the same samples share their chunks here.

The format is described in Prometheus's tsdb/docs/format.
"""

import json
import struct
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path

# Unix milliseconds, and a value.
Point = tuple[int, float]
SAMPLES_IN_A_CHUNK = 120
CASTAGNOLI = [reduce(lambda crc, _: crc >> 1 ^ 0x82F63B78 * (crc & 1), range(8), byte) for byte in range(256)]


def checksummed(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CASTAGNOLI[crc & 255 ^ byte] ^ crc >> 8
    return data + struct.pack(">I", crc ^ 0xFFFFFFFF)


def numbers(*values: int) -> bytes:
    """In LEB128."""
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def text(string: str) -> bytes:
    return numbers(len(string.encode())) + string.encode()


def table(entries: Sequence[bytes]) -> bytes:
    body = struct.pack(">I", len(entries)) + b"".join(entries)
    return struct.pack(">I", len(body)) + checksummed(body)


def bits(value: int, width: int) -> str:
    return f"{value % 2**width:0{width}b}"


def time_bits(change: int) -> str:
    """`change` is how much longer this interval is than the one before."""
    for prefix, width in ("10", 14), ("110", 17), ("1110", 20):
        if abs(change) < 2 ** (width - 1):
            return prefix + bits(change, width) if change else "0"
    return "1111" + bits(change, 64)


def value_bits(changed: int) -> str:
    """`changed` has the bits in which a value differs from the one before."""
    if not changed:
        return "0"
    leading, trailing = min(64 - changed.bit_length(), 31), (changed & -changed).bit_length() - 1
    width = 64 - leading - trailing
    return "11" + bits(leading, 5) + bits(width, 6) + bits(changed >> trailing, width)


def xor_chunk(points: Sequence[Point]) -> bytes:
    times, values = [at for at, _ in points], [int.from_bytes(struct.pack(">d", value)) for _, value in points]
    stream = [bits(len(points), 16), *(bits(byte, 8) for byte in numbers(2 * times[0])), bits(values[0], 64)]
    for at in range(1, len(points)):
        interval = times[at] - times[at - 1]
        if at == 1:
            stream += [bits(byte, 8) for byte in numbers(interval)]
        else:
            stream.append(time_bits(interval - (times[at - 1] - times[at - 2])))
        stream.append(value_bits(values[at] ^ values[at - 1]))
    joined = "".join(stream)
    joined += "0" * (-len(joined) % 8)
    return int(joined, 2).to_bytes(len(joined) // 8)


class Block:
    """All samples from `start` until before `end`, in Unix milliseconds."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.chunks = bytearray(b"\x85\xbd\x40\xdd\x01\0\0\0")

    def store(self, points: Sequence[Point]) -> bytes:
        """Gives the list of chunks for any series that has these samples."""
        points = [point for point in points if self.start <= point[0] < self.end]
        entries: list[bytes] = []
        last_time, last_place = 0, 0
        for at in range(0, len(points), SAMPLES_IN_A_CHUNK):
            part, place = points[at : at + SAMPLES_IN_A_CHUNK], len(self.chunks)
            data, first, last = xor_chunk(part), part[0][0], part[-1][0]
            self.chunks += numbers(len(data)) + checksummed(b"\x01" + data)
            # Signed numbers are doubled.
            start, reference = (first - last_time, 2 * (place - last_place)) if entries else (2 * first, place)
            entries.append(numbers(start, last - first, reference))
            last_time, last_place = last, place
        return numbers(len(entries)) + b"".join(entries)

    def write(self, database: Path, series: Iterable[tuple[dict[str, str], bytes]]) -> None:
        """Each series is its labels, and what `store` gave."""
        name = f"{self.start:026}"
        (folder := database / name / "chunks").mkdir(parents=True)
        (folder / "000001").write_bytes(self.chunks)
        (folder.parent / "index").write_bytes(index(sorted((sorted(labels.items()), x) for labels, x in series)))
        facts = {"ulid": name, "minTime": self.start, "maxTime": self.end, "version": 1}
        (folder.parent / "meta.json").write_text(json.dumps(facts | {"compaction": {"level": 1, "sources": [name]}}))


def index(series: list[tuple[list[tuple[str, str]], bytes]]) -> bytes:
    symbols = sorted({string for labels, _ in series for pair in labels for string in pair})
    references = {string: numbers(at) for at, string in enumerate(symbols)}
    out = bytearray(b"\xba\xaa\xd7\x00\x02")
    symbols_at = len(out)
    out += table([text(string) for string in symbols])
    series_at, postings = len(out), defaultdict(list)
    for labels, chunks in series:
        out += bytes(-len(out) % 16)
        for pair in [("", ""), *labels]:
            postings[pair].append(struct.pack(">I", len(out) // 16))
        body = numbers(len(labels)) + b"".join(references[key] + references[value] for key, value in labels) + chunks
        out += numbers(len(body)) + checksummed(body)
    postings_at, offsets = len(out), []
    for (key, value), members in sorted(postings.items()):
        out += bytes(-len(out) % 4)
        offsets.append(numbers(2) + text(key) + text(value) + numbers(len(out)))
        out += table(members)
    unused_at = len(out)
    out += table([])
    offsets_at = len(out)
    out += table(offsets)
    contents = struct.pack(">6Q", symbols_at, series_at, postings_at, unused_at, postings_at, offsets_at)
    return bytes(out) + checksummed(contents)
