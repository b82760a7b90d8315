"""Light that the frames clipped, recovered from the shadow that the object casts on the ground."""
