"""Widgets and layers: the only package that imports napari or Qt."""
