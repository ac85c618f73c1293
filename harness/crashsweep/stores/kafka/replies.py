"""The replies that the relay changes in place, each keeping its length."""

import struct

from crashsweep.stores.kafka import apis
from crashsweep.stores.kafka.codec import Fields, Reader, fields_of, write


def being_created(frame: bytes, version: int, topics: list[Fields]) -> bytes:
    """Each topic's error stands straight before its name."""
    flexible, fields = (
        version >= apis.METADATA.flexible_from,
        fields_of("error:h name:s", 0),
    )
    for topic in topics:
        unknown, leaderless = (
            write(fields, topic | {"error": apis.CODES[error]}, flexible=flexible)[
                : -flexible or None
            ]
            for error in ("UNKNOWN_TOPIC_OR_PARTITION", "LEADER_NOT_AVAILABLE")
        )
        frame = frame.replace(unknown, leaderless)
    return frame


def capped(frame: bytes, version: int) -> bytes:
    """This one reply has no tags in its header, and has the oldest form if it is a refusal."""
    reader, changed = Reader(frame, 8), bytearray(frame)
    reader.flexible = not reader.value("h") and version >= apis.API_VERSIONS.flexible_from
    for _ in range(reader.unsigned() - 1 if reader.flexible else reader.value("i")):
        api, _, newest = apis.BY_KEY.get(reader.value("h")), reader.value("h"), reader.value("h")
        if api and api.versions:
            struct.pack_into("!h", changed, reader.at - 2, min(newest, api.versions[-1]))
        reader.tags()
    return bytes(changed)
