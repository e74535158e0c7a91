"""What is measured in a frame, and how measurements become words."""
