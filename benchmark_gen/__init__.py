"""Renders one-sided captures with ground truth. `options`, `recipe`, `arcs`, `lathe` and `visibility` need no bpy."""
