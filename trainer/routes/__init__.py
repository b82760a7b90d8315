"""The order of the stages, for views along an arc and for a chrome ball."""
