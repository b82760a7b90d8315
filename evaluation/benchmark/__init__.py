"""Sweeps over scenes, presets and seeds, with the paper's studies. `sweep.benchmark` runs one."""
