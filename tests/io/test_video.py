import pickle
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction

import av
import numpy as np
import pytest

import napari_cooc as cooc
from napari_cooc.io import video, video_decoding
from napari_cooc.io.video import VideoSeries

X264 = "keyint=12:min-keyint=12:scenecut=0:b-adapt=0:"
X265 = "keyint=12:min-keyint=12:scenecut=0:b-adapt=0:bframes=3:log-level=none:pools=none:frame-threads=1:"
H264_SUFFIXES, HEVC_SUFFIXES = "mp4 mov mkv avi ts flv h264", "mp4 mkv ts hevc"
ENCODINGS = {  # name: codec, pixel format, encoder options, suffixes
    "h264": ("libx264", "yuv420p", {"x264-params": X264 + "bframes=0"}, H264_SUFFIXES),
    "h264_pyramid": ("libx264", "yuv420p", {"x264-params": X264 + "bframes=5:b-pyramid=normal"}, H264_SUFFIXES),
    "h264_open_gop": ("libx264", "yuv420p", {"x264-params": X264 + "bframes=4:open-gop=1"}, H264_SUFFIXES),
    "h264_intra_refresh": ("libx264", "yuv420p", {"x264-params": X264 + "bframes=0:intra-refresh=1"}, "mp4 mkv ts"),
    "h264_interlaced": ("libx264", "yuv420p", {"x264-params": X264 + "bframes=2:interlaced=1"}, "mp4 ts"),
    "hevc": ("libx265", "yuv420p", {"x265-params": X265 + "open-gop=0"}, HEVC_SUFFIXES),
    "hevc_open_gop": ("libx265", "yuv420p", {"x265-params": X265 + "open-gop=1:bframes=4"}, HEVC_SUFFIXES),
    "mpeg4": ("mpeg4", "yuv420p", {"g": "12"}, "mp4 mkv avi"),
    "mpeg4_b_frames": ("mpeg4", "yuv420p", {"g": "12", "bf": "2"}, "mp4 mkv avi ts"),
    "mpeg2": ("mpeg2video", "yuv420p", {"g": "12", "bf": "2"}, "mov mkv avi ts mpg m2v"),
    "mpeg1": ("mpeg1video", "yuv420p", {"g": "12"}, "mpg"),
    "vp8": ("libvpx", "yuv420p", {"g": "12", "cpu-used": "8"}, "webm"),
    "vp9": ("libvpx-vp9", "yuv420p", {"g": "12", "cpu-used": "8"}, "webm mp4"),
    "av1": ("libsvtav1", "yuv420p", {"g": "12", "preset": "12"}, "mp4 mkv"),
    "wmv2": ("wmv2", "yuv420p", {"g": "12"}, "wmv avi"),
    "mjpeg": ("mjpeg", "yuvj420p", {}, "avi mov mkv"),
    "ffv1": ("ffv1", "gray", {"g": "12"}, "mkv avi"),
    "qtrle": ("qtrle", "rgb24", {"g": "12"}, "mov"),
    "png": ("png", "rgb24", {}, "mov avi"),
    "raw": ("rawvideo", "yuv420p", {}, "avi nut y4m"),
    "raw_palette": ("rawvideo", "pal8", {}, "avi mov nut"),
    "msrle_palette": ("msrle", "pal8", {"g": "12"}, "avi"),
}
CASES = [(encoding, suffix) for encoding, (*_, suffixes) in ENCODINGS.items() for suffix in suffixes.split()]
BYTE_STREAM_SUFFIXES = ("ts", "mpg", "h264", "hevc", "m2v")
TRANSPORT_PACKET_BYTES = 188


def make_frames(frame_count, pixel_format="rgb24", palette_period=1000):
    """Yield distinct 96×64 frames of a moving texture, with a white square at the top left."""
    texture = np.random.default_rng(0).integers(0, 200, (16, 24 + frame_count, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    for index in range(frame_count):
        pixels = texture[:, index : index + 96].copy()
        pixels[:16, :16] = 255
        if pixel_format == "pal8":
            palette = np.random.default_rng(index // palette_period).integers(0, 256, (256, 4), np.uint8)
            palette[:, 0] = 255
            yield av.VideoFrame.from_ndarray((pixels[..., 0].copy(), palette), format="pal8")
        else:
            yield av.VideoFrame.from_ndarray(pixels, format="rgb24")


def write_video(path, encoding="h264_pyramid", timestamps=range(60), *, frames=None, rotation=(0,), **muxer_options):
    """Encode one frame for each of `timestamps`, which are in units of 1/25 s."""
    codec, pixel_format, options, _ = ENCODINGS[encoding] if isinstance(encoding, str) else encoding
    frames = list(frames or make_frames(len(timestamps), pixel_format))
    with av.open(str(path), "w", options=muxer_options) as container:
        size = {"width": frames[0].width, "height": frames[0].height}
        stream = container.add_stream(codec, rate=25, pix_fmt=pixel_format, options=dict(options), **size)
        stream.cctx.thread_count = 1
        stream.set_display_rotation(*rotation)
        for frame, timestamp in zip(frames, timestamps, strict=False):
            frame.pts, frame.time_base = int(timestamp), Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def remux_video(source_path, path, edit_packets):
    """Copy the list of packets that `edit_packets` returns to `path`."""
    with av.open(str(source_path)) as source, av.open(str(path), "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0], opaque=True)
        if stream.name == "rawvideo" and path.suffix in (".avi", ".nut"):  # the tag declares the pixel format
            stream.cctx.codec_tag = source.streams.video[0].cctx.codec_tag
        for packet in edit_packets([packet for packet in source.demux(video=0) if packet.size]):
            packet.stream = stream
            target.mux(packet)
    return path


def cut_video(path, rng):
    """Remove random leading bytes of a byte stream, or else random leading and trailing packets."""
    cut_path, start_fraction, stop_fraction = path.with_stem("cut"), rng.uniform(0.02, 0.3), rng.uniform(0.8, 1)
    if path.suffix[1:] not in BYTE_STREAM_SUFFIXES:
        return remux_video(path, cut_path, lambda p: p[int(len(p) * start_fraction) : int(len(p) * stop_fraction)])
    content = path.read_bytes()
    start = int(len(content) * start_fraction) // TRANSPORT_PACKET_BYTES * TRANSPORT_PACKET_BYTES
    cut_path.write_bytes(content[start:])
    return cut_path


def set_edit_list(path, segments):
    """Replace the edit list of an MP4 whose moov box is last with (start, duration) `segments`, in frames."""
    content = bytearray(path.read_bytes())
    (movie_scale,) = struct.unpack_from(">I", content, content.rindex(b"mvhd") + 16)
    (media_scale,) = struct.unpack_from(">I", content, content.rindex(b"mdhd") + 16)
    entries = b"".join(struct.pack(">III", n * movie_scale // 25, i * media_scale // 25, 1 << 16) for i, n in segments)
    offset = content.rindex(b"elst") + 8
    content[offset : offset + 16] = struct.pack(">I", len(segments)) + entries
    for box_type in (b"elst", b"edts", b"trak", b"moov"):
        offset = content.rindex(box_type) - 4
        struct.pack_into(">I", content, offset, struct.unpack_from(">I", content, offset)[0] + len(entries) - 12)
    path.write_bytes(content)


def decode_sequentially(path, pixel_format="rgb24"):
    """Return the frames that the ffmpeg command would, which skips undecodable packets."""
    frames = []
    with av.open(str(path)) as container:
        container.streams.video[0].cctx.thread_count = 1
        for packet in container.demux(video=0):
            with suppress(av.FFmpegError):
                frames += [frame.to_ndarray(format=pixel_format, threads=1, copy=True) for frame in packet.decode()]
    return frames


def assert_matches_sequential_decode(path, seed=0):
    expected_frames, series = decode_sequentially(path), VideoSeries(path)
    assert len(series.layout) == len(expected_frames)
    indices = range(len(expected_frames))
    for index in [*reversed(indices), *np.random.default_rng(seed).permutation(indices)[:20], *indices]:
        assert np.array_equal(series.read_pixels(index), expected_frames[index]), f"Frame {index} differs"


@pytest.fixture
def decoded_packets(monkeypatch):
    """For each decoder that is started, the list of the indices of the packets that it receives."""
    runs, decode_packets = [], video_decoding._decode_packets

    def record_packets(decoder, packets):
        indices = []
        runs.append(indices)
        return decode_packets(decoder, (indices.append(index) or (index, packet) for index, packet in packets))

    monkeypatch.setattr(video_decoding, "_decode_packets", record_packets)
    return runs


@pytest.mark.parametrize("seed", [0])
@pytest.mark.parametrize(("encoding", "suffix"), CASES)
def test_random_access_matches_sequential_decode(tmp_path, monkeypatch, encoding, suffix, seed):
    monkeypatch.setattr(video, "CACHED_FRAME_COUNT", 3)  # so that most reads seek
    rng = np.random.default_rng([seed, *f"{encoding}.{suffix}".encode()])
    frame_count, max_interval = rng.integers(50, 70), rng.choice([1, 5])
    timestamps = rng.integers(1, max_interval, frame_count, endpoint=True).cumsum() - 1
    path = write_video(tmp_path / f"full.{suffix}", encoding, timestamps)
    assert_matches_sequential_decode(path, seed)
    assert_matches_sequential_decode(cut_video(path, rng), seed)


@pytest.mark.parametrize("encoding", ["h264", "h264_open_gop", "hevc_open_gop", "mpeg4_b_frames"])
@pytest.mark.parametrize(
    "segments", [[(2, 20)], [(17, 30)], [(15, 6)], [(5, 15), (40, 15)], [(22, 27), (47, 25), (23, 26)]], ids=str
)
def test_edit_list_is_applied(tmp_path, encoding, segments):
    path = write_video(tmp_path / "a.mp4", encoding, use_editlist="1")
    set_edit_list(path, segments)
    assert_matches_sequential_decode(path)


@pytest.mark.parametrize("encoding", ["h264_pyramid", "hevc_open_gop", "mpeg2"])
def test_concatenated_transport_streams_are_read(tmp_path, encoding):
    parts = [write_video(tmp_path / f"{count}.ts", encoding, range(count)).read_bytes() for count in (30, 41, 25)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert_matches_sequential_decode(tmp_path / "a.ts")


@pytest.mark.parametrize("encoding", ["h264_pyramid", "mpeg2"])
def test_transport_stream_cut_at_both_ends_is_read(tmp_path, encoding):
    path = write_video(tmp_path / "a.ts", encoding)
    transport_packets = np.fromfile(path, np.uint8).reshape(-1, TRANSPORT_PACKET_BYTES)
    transport_packets[25:-25].tofile(path)
    assert_matches_sequential_decode(path)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_timestamps_in_decoding_order_do_not_reorder_frames(tmp_path, suffix):
    def number_packets(packets):
        for index, packet in enumerate(packets):
            packet.pts, packet.dts, packet.duration, packet.time_base = index, index, 1, Fraction(1, 25)
        return packets

    source_path = write_video(tmp_path / "source.mp4")
    assert_matches_sequential_decode(remux_video(source_path, tmp_path / f"a.{suffix}", number_packets))


def test_packet_without_slice_is_not_counted(tmp_path):
    def append_end_of_stream(packets):
        packet = av.Packet(b"\0\0\0\1\x0b")
        packet.pts, packet.dts, packet.time_base = 60, 60, Fraction(1, 25)
        return [*packets, packet]

    path = remux_video(write_video(tmp_path / "source.mp4", "h264"), tmp_path / "a.mkv", append_end_of_stream)
    assert_matches_sequential_decode(path)


@pytest.mark.parametrize("encoding", ["raw_palette", "msrle_palette"])
def test_palette_changes_are_applied(tmp_path, encoding):
    frames = make_frames(60, "pal8", palette_period=25)
    assert_matches_sequential_decode(write_video(tmp_path / "a.avi", encoding, frames=frames))


@pytest.mark.parametrize(
    ("encoding", "suffix"),
    [
        *[(encoding, suffix) for encoding in ("h264", "h264_open_gop", "hevc") for suffix in ("mp4", "mkv")],
        *[("h264_pyramid", "mov"), ("mpeg4", "mp4"), ("vp9", "webm"), ("ffv1", "mkv"), ("mjpeg", "avi")],
    ],
)
def test_opening_decodes_only_first_frames(tmp_path, decoded_packets, encoding, suffix):
    path = write_video(tmp_path / f"a.{suffix}", encoding, range(100))
    VideoSeries(path)
    VideoSeries(remux_video(path, path.with_stem("cut"), lambda packets: packets[5:]))
    assert max(map(max, decoded_packets)) < 40


def test_opening_mp4_trimmed_by_edit_list_decodes_only_first_frames(tmp_path, decoded_packets):
    path = write_video(tmp_path / "a.mp4", "h264_open_gop", range(100))
    set_edit_list(path, [(17, 70)])
    assert len(VideoSeries(path).layout) == 70
    assert max(map(max, decoded_packets)) < 40


@pytest.mark.parametrize(
    ("encoding", "suffix"), [case for case in CASES if case[0] in ("h264_open_gop", "mpeg2", "raw_palette")]
)
def test_seek_decodes_only_nearby_packets(tmp_path, decoded_packets, encoding, suffix):
    series = VideoSeries(write_video(tmp_path / f"a.{suffix}", encoding))
    decoded_packets.clear()
    series.read_pixels(52)
    assert len(decoded_packets) == 1 and min(decoded_packets[0]) > 40


@pytest.mark.parametrize("encoding", ["h264_open_gop", "mjpeg"])
def test_slightly_unordered_reads_decode_each_packet_once(tmp_path, decoded_packets, encoding):
    series = VideoSeries(write_video(tmp_path / "a.mkv", encoding))
    decoded_packets.clear()
    for index in [0, *np.argsort(np.arange(60) + np.random.default_rng(0).uniform(0, 8, 60))]:
        series.read_pixels(index)
    assert decoded_packets == [list(range(60))]


def test_pickled_stack_is_read_by_threads(tmp_path):
    stack = cooc.read(path := write_video(tmp_path / "a.mp4"))
    stack[30]
    stack = pickle.loads(pickle.dumps(stack))
    assert stack.layout.names[7] == "00007"
    with ThreadPoolExecutor(4) as executor:
        np.testing.assert_array_equal(list(executor.map(stack.__getitem__, range(60))), decode_sequentially(path))


def test_modifying_pixels_does_not_change_later_reads(tmp_path):
    series = VideoSeries(path := write_video(tmp_path / "a.mov", "qtrle"))
    series.read_pixels(0)[:] = 0
    np.testing.assert_array_equal([series.read_pixels(0), series.read_pixels(1)], decode_sequentially(path)[:2])


def write_lossless_video(path, pixels, codec, pixel_format):
    frames = [av.VideoFrame.from_ndarray(frame, format=pixel_format) for frame in pixels]
    return write_video(path, (codec, pixel_format, {}, ""), frames=frames)


@pytest.mark.parametrize(
    ("codec", "pixel_format", "bit_depth", "channel_count"),
    [
        *[("ffv1", f"gray{bit_depth}le", bit_depth, 1) for bit_depth in (9, 10, 12, 14, 16)],
        ("png", "gray16be", 16, 1),
        ("png", "rgb48be", 16, 3),
    ],
)
def test_deep_video_has_native_values(tmp_path, codec, pixel_format, bit_depth, channel_count):
    pixels = np.random.default_rng(0).integers(0, 2**bit_depth, (3, 16, 24, channel_count), np.uint16)
    series = VideoSeries(write_lossless_video(tmp_path / "a.nut", pixels.squeeze(), codec, pixel_format))
    assert (series.channel_count, series.is_rgb, series.is_uint8) == (channel_count, channel_count == 3, False)
    np.testing.assert_array_equal([series.read_pixels(index) for index in range(3)], pixels, strict=True)


def test_8_bit_gray_video_is_unstretched_rgb(tmp_path):
    pixels = np.random.default_rng(0).integers(90, 120, (3, 16, 24), np.uint8)
    stack = cooc.read(write_lossless_video(tmp_path / "a.mkv", pixels, "ffv1", "gray"))
    np.testing.assert_array_equal(list(stack), np.stack([pixels] * 3, axis=-1), strict=True)


@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_display_matrix_is_applied(tmp_path, degrees, is_mirrored):
    rotated = np.rot90(cooc.read(write_video(tmp_path / "plain.mov", timestamps=range(3)))[0], degrees // 90)
    stack = cooc.read(write_video(tmp_path / "a.mov", timestamps=range(3), rotation=(degrees, is_mirrored)))
    np.testing.assert_array_equal(stack[0], rotated[:, ::-1] if is_mirrored else rotated)
    assert stack.layout.sizes[0] == stack[0].shape[:2]


def test_live_matroska_without_declared_size_is_read(tmp_path):
    assert_matches_sequential_decode(write_video(tmp_path / "a.mkv", live="1"))


def test_fragmented_mp4_is_read(tmp_path):
    assert_matches_sequential_decode(write_video(tmp_path / "a.mp4", movflags="frag_keyframe+empty_moov"))


@pytest.mark.parametrize("is_between_packets", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("b.mp4", {}),
        ("c.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}),
        ("a.avi", {}),
    ],
)
def test_truncated_video_is_an_error(tmp_path, name, options, is_between_packets):
    path = write_video(tmp_path / name, **options)
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[40]
    path.write_bytes(path.read_bytes()[: packet.pos + (packet.size if is_between_packets else packet.size // 2)])
    with pytest.raises(cooc.CoocError, match=name):
        cooc.read(path)


def test_transport_stream_with_lost_packets_is_an_error(tmp_path):
    path = write_video(tmp_path / "a.ts")
    with av.open(str(path)) as container:
        offset = list(container.demux(video=0))[28].pos
    content = path.read_bytes()
    path.write_bytes(content[:offset] + content[offset + TRANSPORT_PACKET_BYTES :])
    with pytest.raises(cooc.CoocError, match=r"a\.ts is truncated or damaged"):
        cooc.read(path)


def test_undecodable_frame_is_an_error_and_does_not_shift_other_frames(tmp_path):
    path = write_video(tmp_path / "a.mov", "png")
    expected_frames, content = decode_sequentially(path), bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[30]
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    stack = cooc.read(path)
    with pytest.raises(cooc.CoocError, match=r"a\.mov"):
        list(stack)
    np.testing.assert_array_equal([stack[29], stack[31]], [expected_frames[29], expected_frames[31]])


@pytest.mark.parametrize("name", ["notes.txt", "readme.nfo", "dump.bin", "table.idf"])
def test_text_file_is_not_a_video(tmp_path, name):
    (tmp_path / name).write_bytes(b"one line of a lab book's notes.\n" * 250)
    with pytest.raises(cooc.CoocError, match=f"{name} holds no video"):
        cooc.read(tmp_path / name)
