"""Stage 3: the surfels learn what a smooth, even mirror cannot show: creases and dents, print and matte patches."""
