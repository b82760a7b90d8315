"""The surroundings that the frames show directly. They lie behind the object, where it reflects least, and no
reflector has tinted them."""
