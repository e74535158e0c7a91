"""Types, geometry and region statistics that every other package shares."""
