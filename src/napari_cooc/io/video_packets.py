"""What the packets of a video file show without decoding: timestamps, keyframes and truncation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

from napari_cooc.errors import CoocError

MOV_FORMAT, MATROSKA_FORMAT = "mov,mp4,m4a,3gp,3g2,mj2", "matroska,webm"
TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg renders the characters of a .txt or .bin file as frames
FRAME_PER_PACKET_CODECS = {"av1", "vp9", "ffv1", "png", "mpeg1video", "mpeg2video"}
MAX_UNCODED_MPEG4_BYTES = 19  # FFmpeg's MAX_NVOP_SIZE
MAX_AVI_SHORTFALL_SECONDS = 0.5  # dropped frames at the end count in the header, but have no packets


@dataclass(frozen=True, slots=True)
class PacketInfo:
    """One non-empty video packet. Timestamps are in the stream's time base."""

    pts: int | None
    dts: int | None
    byte_offset: int | None
    size: int
    is_keyframe: bool
    is_discarded: bool
    """Whether an edit list hides the frame, which is decoded only as a reference."""
    is_corrupt: bool
    has_one_frame: bool
    """Whether the codec or the bitstream header guarantees that the packet decodes to one frame."""
    has_initial_parameters: bool
    """Whether the palette and the codec extradata are still those of the first packet."""


@dataclass(frozen=True)
class PacketScan:
    """The packets of a file's first video stream, in decoding order."""

    packets: Sequence[PacketInfo]
    format_name: str
    supports_byte_seek: bool
    """Whether the format is a stream whose timestamps can be missing or restart, so that only byte offsets seek."""
    has_b_frames: bool


def scan_packets(path: Path) -> PacketScan:
    """Demultiplex all of `path`. Raise `CoocError` if it has no video stream, or is truncated or damaged."""
    with av.open(str(path.absolute())) as container:
        if not container.streams.video or container.format.name in TEXT_FORMATS:
            raise CoocError(f"{path} holds no video: give a video, a TIFF stack or a directory of images.")
        packets = list(_describe_packets(container))
        if _is_truncated(path, container, packets) or _has_corrupt_packets(container.format.name, packets):
            raise CoocError(f"{path} is truncated or damaged ({len(packets)} video packets): copy or export it again.")
        stream_flags = av.format.Flags.ts_discont | av.format.Flags.no_timestamps
        return PacketScan(
            packets,
            container.format.name,
            supports_byte_seek=bool(container.format.flags & stream_flags.value),
            has_b_frames=container.streams.video[0].cctx.has_b_frames,
        )


def demux_video(container: InputContainer) -> Iterator[av.Packet]:
    """Yield the packets of the first video stream, except empty ones, which would drain a decoder."""
    return (packet for packet in container.demux(video=0) if packet.size)


def is_metadata_packet(codec: av.Codec, packet: av.Packet) -> bool:
    """Return whether `packet` has well-formed H.264 NAL units but no slice, which the decoder reports as an error."""
    payload = memoryview(packet)
    return codec.canonical_name == "h264" and bool(_read_nal_headers(payload)) and not _has_one_frame(codec, payload)


def _describe_packets(container: InputContainer) -> Iterator[PacketInfo]:
    codec = container.streams.video[0].cctx.codec
    initial_parameters: dict[str, bytes] | None = None
    has_initial_parameters = True
    for packet in demux_video(container):
        parameters = _read_decoder_parameters(packet)
        if initial_parameters is None:
            initial_parameters = parameters
        has_initial_parameters &= parameters.items() <= initial_parameters.items()
        yield PacketInfo(
            pts=packet.pts,
            dts=packet.dts,
            byte_offset=packet.pos,
            size=packet.size,
            is_keyframe=packet.is_keyframe,
            is_discarded=packet.is_discard,
            is_corrupt=packet.is_corrupt,
            has_one_frame=_has_one_frame(codec, memoryview(packet)),
            has_initial_parameters=has_initial_parameters,
        )


def _read_decoder_parameters(packet: av.Packet) -> dict[str, bytes]:
    """Return the side data of `packet` that a decoder keeps for all later packets."""
    return {
        data_type: bytes(packet.get_sidedata(data_type))
        for data_type in ("palette", "new_extradata")
        if packet.has_sidedata(data_type)
    }


def _has_one_frame(codec: av.Codec, payload: memoryview) -> bool:
    match codec.canonical_name:
        case "h264":
            return any(header & 0x1F in (1, 5) for header in _read_nal_headers(payload))  # a non-IDR or IDR slice
        case "hevc":
            return any(header >> 1 < 32 for header in _read_nal_headers(payload))  # a slice of any type
        case "mpeg4":
            return len(payload) > MAX_UNCODED_MPEG4_BYTES
        case "vp8":
            return bool(payload[0] & 0x10)  # show_frame
        case name:
            return codec.intra_only or name in FRAME_PER_PACKET_CODECS


def _read_nal_headers(payload: memoryview) -> list[int]:
    """Return the first byte of each NAL unit, or nothing if the units do not have 4-byte length prefixes."""
    headers, offset = [], 0
    while offset + 4 < len(payload) and (length := int.from_bytes(payload[offset : offset + 4])):
        headers.append(payload[offset + 4])
        offset += 4 + length
    return headers if offset == len(payload) else []


def _is_truncated(path: Path, container: InputContainer, packets: Sequence[PacketInfo]) -> bool:
    """Return whether the file has less content than its header declares."""
    stream, format_name = container.streams.video[0], container.format.name
    if format_name == MOV_FORMAT:  # `stream.frames` includes the samples outside the edit list
        return len(packets) < sum(entry.size > 0 for entry in stream.index_entries)
    if format_name == MATROSKA_FORMAT:
        return path.stat().st_size < _read_matroska_size(path)
    if format_name == "avi" and packets:  # `stream.frames` includes dropped frames, and `dts` counts them too
        shortfall = stream.frames - 1 - (packets[-1].dts or 0)
        return float(shortfall * stream.time_base) > MAX_AVI_SHORTFALL_SECONDS
    return len(packets) < stream.frames


def _read_matroska_size(path: Path) -> int:
    """Return the byte offset at which the Segment element ends. The unknown size of a live recording counts as 0."""
    with path.open("rb") as file:
        for _element in ("EBML", "Segment"):
            _read_ebml_integer(file)  # the element ID
            file.seek(_read_ebml_integer(file), 1)
        return file.tell()


def _read_ebml_integer(file: BinaryIO) -> int:
    """Read a variable-size integer (RFC 8794, section 4). Return 0 for the value that means an unknown size."""
    first_byte = file.read(1)
    byte_count = 9 - first_byte[0].bit_length()
    unknown_size = (1 << 7 * byte_count) - 1
    value = int.from_bytes(first_byte + file.read(byte_count - 1)) & unknown_size
    return 0 if value == unknown_size else value


def _has_corrupt_packets(format_name: str, packets: Sequence[PacketInfo]) -> bool:
    corrupt_indices = [index for index, packet in enumerate(packets) if packet.is_corrupt]
    if format_name != "mpegts":
        return bool(corrupt_indices)
    # Where transport streams are concatenated, the continuity counter restarts. The demuxer then flags one of the two
    # intact packets before the next keyframe.
    return not all(any(packet.is_keyframe for packet in packets[index + 1 : index + 3]) for index in corrupt_indices)
