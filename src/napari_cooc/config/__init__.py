"""The settings schema, the presets, and their loading."""
