import pytest


@pytest.mark.parametrize(
    ("key", "shape", "dtype"),
    [
        ("table", (151, 267, 400, 3), "uint8"),
        ("horses", (24, 260, 352, 3), "uint8"),
        ("nuclei", (20, 224, 224), "uint16"),
        ("coins", (303, 384), "uint8"),
        ("immunohistochemistry", (512, 512, 3), "uint8"),
    ],
)
def test_samples_open(viewer, key, shape, dtype):
    (layer,) = viewer.open_sample("napari-cooc", key)
    assert (layer.data.shape, layer.data.dtype) == (shape, dtype)
