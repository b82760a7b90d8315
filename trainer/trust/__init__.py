"""How far each direction of the map can be trusted, and why a capture failed."""
