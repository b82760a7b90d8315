"""Stage 4: the HDR map from every usable pixel, and how far each direction can be trusted."""
