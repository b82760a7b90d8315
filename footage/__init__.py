"""Video and bare photos to a capture: frames, masks and poses."""
