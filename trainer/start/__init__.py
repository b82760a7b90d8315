"""First shapes: the visual hull, a flat or shallow mirror, and a sphere."""
