"""The input: frames with their masks and cameras, and the working frame in which the object fills the unit ball."""
