"""Linkers: from the instances of consecutive frames or planes to tracks."""
