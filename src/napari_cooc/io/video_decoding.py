"""Decoding a video from its start or from a keyframe.

The `pts` of each decoded frame is the index of its packet, because a file's timestamps can be missing, repeated or
different after a seek.
"""

import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, dropwhile, islice, takewhile
from pathlib import Path

import av
from av.container import InputContainer

from napari_cooc.io.video_packets import PacketInfo, demux_video, is_metadata_packet


@dataclass(frozen=True, slots=True)
class SeekPoint:
    """A keyframe at which decoding may start."""

    frame_index: int
    packet_index: int
    anchor: PacketInfo
    """The nearest packet, at or before the keyframe's, that is recognized by its byte offset after a seek."""
    anchor_index: int
    seek_target: int
    """The timestamp or byte offset of a packet before `anchor`: demuxers can overshoot or split the first packet."""
    is_byte_seek: bool
    checksum: int | None
    """The keyframe's `compute_checksum` in a sequential decode, if there was one."""


def compute_checksum(frame: av.VideoFrame) -> int:
    return zlib.crc32(frame.to_ndarray(format="rgb24", threads=1).tobytes())


def decode_from_start(path: Path) -> Generator[av.VideoFrame]:
    """Yield all frames in presentation order."""
    with av.open(str(path)) as container:
        yield from _decode_packets(_get_decoder(container), enumerate(demux_video(container)))


def decode_from_seek_point(path: Path, point: SeekPoint) -> Generator[av.VideoFrame]:
    """Yield the frames from `point` on, or none if the seek fails or its keyframe depends on earlier frames.

    Stops before a damaged frame, because error concealment depends on what the decoder has decoded before.
    """
    with av.open(str(path)) as container, suppress(av.FFmpegError):
        decoder = _get_decoder(container)
        with suppress(av.InvalidDataError):  # the first packet has the palette and the encoder's version
            decoder.decode(next(demux_video(container)))
        frames = _decode_packets(decoder, enumerate(_seek_packet(container, point), point.packet_index))
        # The leading frames of an open GOP follow the keyframe in decoding order, but refer to the previous GOP.
        keyframe = next((frame for frame in frames if frame.key_frame or frame.pts == point.packet_index), None)
        if keyframe is not None and _is_intact_keyframe(keyframe, point):
            yield from takewhile(lambda frame: not frame.is_corrupt, chain([keyframe], frames))


def _get_decoder(container: InputContainer) -> av.VideoCodecContext:
    decoder = container.streams.video[0].cctx
    decoder.thread_count = 1
    return decoder


def _seek_packet(container: InputContainer, point: SeekPoint) -> Iterator[av.Packet]:
    """Yield the packets from that of `point` on, or none if the demuxer does not return its anchor."""
    container.seek(point.seek_target, stream=container.streams.video[0], unsupported_byte_offset=point.is_byte_seek)
    packets = dropwhile(lambda packet: (packet.pos or 0) < (point.anchor.byte_offset or 0), demux_video(container))
    first = next(packets, None)
    if first is not None and (first.pos, first.size) == (point.anchor.byte_offset, point.anchor.size):
        yield from islice(chain([first], packets), point.packet_index - point.anchor_index, None)


def _is_intact_keyframe(frame: av.VideoFrame, point: SeekPoint) -> bool:
    if not frame.key_frame or frame.pts != point.packet_index:
        return False
    return point.checksum is None or point.checksum == compute_checksum(frame)


def _decode_packets(decoder: av.VideoCodecContext, packets: Iterable[tuple[int, av.Packet]]) -> Iterator[av.VideoFrame]:
    """Decode (index, packet) pairs. A packet may fail only if it has no image, or starts a stream inside a GOP."""
    has_decoded_keyframe = False
    for packet_index, packet in packets:
        packet.pts = packet_index
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            lacks_reference = not (has_decoded_keyframe or packet.is_keyframe)
            if lacks_reference or is_metadata_packet(decoder.codec, packet):
                continue
            raise
        has_decoded_keyframe |= any(frame.key_frame for frame in frames)
        yield from frames
    yield from decoder.decode(None)
