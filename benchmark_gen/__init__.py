"""Renders one-sided captures with ground truth. `options` and `blenders` start a Blender, where the rest runs."""
