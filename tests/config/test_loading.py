import pytest

import napari_cooc as cooc
from napari_cooc.config.loading import load_settings, parse_value
from napari_cooc.config.schema import SETTINGS_BY_METHOD, DiscoverySettings


def test_later_overrides_take_precedence(tmp_path):
    (tmp_path / "s.toml").write_bytes(b"\xef\xbb\xbf[clusters]\r\nalpha = 0.4\r\nbeta = 0.6\r\n")
    clusters = load_settings(DiscoverySettings, "paper", tmp_path / "s.toml", {"clusters.beta": 0.9}).clusters
    assert (clusters.alpha, clusters.beta, clusters.runs) == (0.4, 0.9, 1000)


@pytest.mark.parametrize("settings_type", SETTINGS_BY_METHOD.values())
def test_every_preset_round_trips_through_flatten(settings_type):
    for preset in settings_type.presets:
        assert load_settings(settings_type, "paper", load_settings(settings_type, preset).flatten()) == load_settings(
            settings_type, preset
        )


@pytest.mark.parametrize(("text", "value"), [("3", 3), ("true", True), ("[1, 2]", [1, 2]), ("proximity", "proximity")])
def test_parse_value_reads_toml_or_a_bare_word(text, value):
    assert parse_value(text) == value


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"clusters.alfa": 1}, "did you mean clusters.alpha"),
        ({"clusters.alpha": 2}, "clusters.alpha cannot be 2: give a number from 0 to 1"),
        ({"clusters.alpha": float("nan")}, "clusters.alpha cannot be nan"),
        ({"clusters.runs": "many"}, "a whole number"),
        ({"affinity.context": "near"}, "segments or proximity"),
        ({"affinity.weights": [1]}, "needs 5 numbers"),
        ({"contexts.segmenters": ["mean_shift(4)"]}, r"mean_shift\(spatial, color, min_size\)"),
        ({"run.scene": "crowd"}, "run.scene cannot be 'crowd': give auto or large or repeated"),
        ("absent.toml", "absent.toml"),
    ],
)
def test_invalid_settings_error_names_the_cause(overrides, message):
    with pytest.raises(cooc.CoocError, match=message):
        load_settings(DiscoverySettings, "paper", overrides)
