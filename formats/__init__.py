"""Conventions and files. Every module but `images`, `photos` and `ply` needs NumPy alone, so Blender can import it."""
