"""Gauss-Newton over blocks of parameters. It knows their structures, and nothing of what they mean."""
