"""Stages 1 and 2: Gauss-Newton on the surface, the cameras and the exposures. `schedule` is the way in."""
