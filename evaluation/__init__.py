"""Scores against ground truth, and the sweeps that compare presets. Nothing here is used while reconstructing."""
