"""Photographs of a chrome ball from a camera that stands still, to frames of a sphere that the trainer fuses."""
