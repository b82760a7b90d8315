"""Conventions and files. Every module but `images` and `ply` needs NumPy alone, so Blender can import it."""
