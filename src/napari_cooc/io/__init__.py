"""Files, arrays and layers as lazy, calibrated frames."""
