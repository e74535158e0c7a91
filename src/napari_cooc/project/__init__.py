"""What a run produces, its edits, measurements and exports, and its directory on disk."""
