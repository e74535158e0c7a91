"""Ways to cut a frame into regions. Each takes RGB uint8 and returns labels from 0."""
