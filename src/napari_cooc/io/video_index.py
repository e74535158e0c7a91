"""The frames of a video in presentation order, and the keyframes from which they can be decoded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, groupby, islice, pairwise
from pathlib import Path

from napari_cooc.io.video_decoding import SeekPoint, compute_checksum, decode_from_start
from napari_cooc.io.video_packets import MATROSKA_FORMAT, MOV_FORMAT, PacketInfo, PacketScan

VERIFIED_FRAME_COUNT = 16  # after the first keyframe. H.264 and HEVC reorder by at most this many frames.


@dataclass(frozen=True)
class VideoIndex:
    packet_indices: Sequence[int | None]
    """For each frame of a sequential decode, the index of its packet."""
    seek_points: Sequence[SeekPoint]
    """In order of `frame_index`. The start of the file is not among them."""


def build_index(path: Path, scan: PacketScan) -> VideoIndex:
    """Index `path` from its packets and first frames if they determine all frames, and otherwise by decoding it."""
    predicted_order = _predict_frame_order(scan)
    packet_indices = _verify_frame_order(path, predicted_order) if predicted_order else None
    checksums: Mapping[int, int | None]
    if packet_indices is None:
        packet_indices, checksums = _decode_frame_order(path)
    else:
        checksums = dict.fromkeys(range(len(packet_indices)))
    return VideoIndex(packet_indices, list(_find_seek_points(scan, packet_indices, checksums)))


def _predict_frame_order(scan: PacketScan) -> list[int] | None:
    """Return the indices of the displayed packets in presentation order, or None if the packets do not determine it."""
    displayed = {index: packet for index, packet in enumerate(scan.packets) if not packet.is_discarded}
    timestamps = {index: packet.pts for index, packet in displayed.items() if packet.pts is not None}
    if len(timestamps) < len(displayed) or not all(packet.has_one_frame for packet in displayed.values()):
        return None
    if _has_splice(scan.packets):
        return None
    order = sorted(timestamps, key=timestamps.__getitem__)
    is_reordered = order != list(displayed)
    if not scan.has_b_frames:
        return None if is_reordered else order

    # AVI has no presentation timestamps, and a raw stream that is copied into a container gets them in decoding order.
    has_composition_offsets = scan.format_name == MOV_FORMAT and any(p.pts != p.dts for p in scan.packets)
    if scan.format_name not in (MOV_FORMAT, MATROSKA_FORMAT) or not (is_reordered or has_composition_offsets):
        return None
    running_maxima = zip(displayed.values(), accumulate(timestamps.values(), max), strict=True)
    has_timestamp_reset = any(packet.is_keyframe and packet.pts != maximum for packet, maximum in running_maxima)
    has_duplicates = len(set(timestamps.values())) < len(timestamps)
    return None if has_timestamp_reset or has_duplicates else order


def _has_splice(packets: Sequence[PacketInfo]) -> bool:
    """Return whether an edit list hides frames between displayed ones. Frames after a splice can lack references."""
    timestamps = [packet.pts or 0 for packet in packets if not packet.is_discarded]
    start, end = min(timestamps, default=0), max(timestamps, default=0)
    return any(packet.is_discarded and start <= (packet.pts or 0) <= end for packet in packets)


def _verify_frame_order(path: Path, predicted_order: list[int]) -> list[int | None] | None:
    """Return `predicted_order` with the frames that do decode before the first keyframe, or None if it is wrong."""
    leading_indices: list[int | None] = []
    with closing(decode_from_start(path)) as frames:
        for frame in frames:
            if frame.key_frame:
                break
            leading_indices.append(frame.pts)
        else:
            return leading_indices
        decoded_indices = [frame.pts, *(frame.pts for frame in islice(frames, VERIFIED_FRAME_COUNT))]
    if frame.pts not in predicted_order:
        return None
    remaining_indices = predicted_order[predicted_order.index(frame.pts) :]
    if decoded_indices != remaining_indices[: VERIFIED_FRAME_COUNT + 1]:
        return None
    return [*leading_indices, *remaining_indices]


def _decode_frame_order(path: Path) -> tuple[list[int | None], dict[int, int]]:
    """Return each frame's packet index, and the keyframes' checksums by frame index."""
    packet_indices, checksums = [], {}
    for frame_index, frame in enumerate(decode_from_start(path)):
        packet_indices.append(frame.pts)
        if frame.key_frame:
            checksums[frame_index] = compute_checksum(frame)
    return packet_indices, checksums


def _find_seek_points(
    scan: PacketScan, packet_indices: Sequence[int | None], checksums: Mapping[int, int | None]
) -> Iterator[SeekPoint]:
    """Yield a seek point for each frame among `checksums` whose packet is a keyframe."""
    anchor_indices = _find_anchor_indices(scan.packets)
    target_index = 0
    for frame_index, checksum in checksums.items():
        packet_index = packet_indices[frame_index]
        if frame_index == 0 or packet_index is None:
            continue
        packet, anchor_index = scan.packets[packet_index], anchor_indices[packet_index]
        if packet.is_keyframe and packet.has_initial_parameters and anchor_index > target_index:
            yield SeekPoint(
                frame_index=frame_index,
                packet_index=packet_index,
                anchor=scan.packets[anchor_index],
                anchor_index=anchor_index,
                seek_target=_get_seek_target(scan.packets[target_index], scan.supports_byte_seek),
                is_byte_seek=scan.supports_byte_seek,
                checksum=checksum,
            )
            target_index = anchor_index


def _find_anchor_indices(packets: Sequence[PacketInfo]) -> list[int]:
    """Return for each packet the index of the latest packet up to it that its byte offset identifies, or else 0.

    MPEG program streams give no offset for some packets, ASF gives consecutive packets one offset, which identifies the
    first of them, and an edit list can repeat packets.
    """
    offsets = [packet.byte_offset for packet in packets]
    run_counts = Counter(offset for offset, _ in groupby(offsets))
    anchor_indices = [0]
    for index, (previous_offset, offset) in enumerate(pairwise(offsets), 1):
        is_anchor = offset not in (None, previous_offset) and run_counts[offset] == 1
        anchor_indices.append(index if is_anchor else anchor_indices[-1])
    return anchor_indices


def _get_seek_target(packet: PacketInfo, is_byte_seek: bool) -> int:
    timestamp = packet.dts if packet.pts is None else packet.pts
    return (packet.byte_offset if is_byte_seek else timestamp) or 0
