"""From probability maps to instances: extractors, refiners and their numerical routines."""
