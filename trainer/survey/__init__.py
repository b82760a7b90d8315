"""What stands near the object: how far the ground extends, the props, and the photographer."""
