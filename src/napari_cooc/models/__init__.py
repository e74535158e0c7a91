"""Foreground models: from a frame or its features to probability maps."""
