"""The names for a capture's up. This module imports nothing, so that the command line and the add-on can read it."""

USUAL = "Z"  # as a pose file has it; a COLMAP model, which has no up, is stood upright from its cameras
CAMERAS = "cameras"  # perpendicular to the cameras' horizontal edges
AXES = {"+X": (1, 0, 0), "-X": (-1, 0, 0), "+Y": (0, 1, 0), "-Y": (0, -1, 0), "+Z": (0, 0, 1), "-Z": (0, 0, -1)}
UPS = (*AXES, CAMERAS)


def spelled_out(up: str) -> str:
    """'y' as '+Y'."""
    return next((name for name in UPS if name.lower() in (up.lower(), "+" + up.lower())), up)
