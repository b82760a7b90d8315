"""Conventions and files. The modules that the add-on imports need NumPy alone; those that read images do not."""
