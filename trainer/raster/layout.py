"""gsplat's rasterisation constants, and how the CPU kernels arrange their arrays."""

NEAR_PLANE = 0.01
MAX_ALPHA = 0.999
MIN_ALPHA = 1 / 255  # fainter fragments are skipped
MIN_TRANSMITTANCE = 1e-4  # a pixel ends at the fragment that would take it this low
LOW_PASS = 2.0  # squared distance is at most this times the squared distance in pixels from the surfel's centre
LEAST_VARIANCE = 1e-4  # square pixels, of a projected surfel that is seen edge-on
REACH = 3.33  # standard deviations; with CULLING_TILE it decides which pixels a surfel may touch at all
CULLING_TILE = 16  # pixels

# One thread draws a tile at a time, in blocks of 4 x 2 pixels that fill the SIMD lanes.
TILE_WIDTH, TILE_HEIGHT = 64, 16
BLOCK_WIDTH, BLOCK_HEIGHT = 4, 2

# Columns of a projected surfel, and of its gradient. A pixel at (dx, dy) from CENTRE meets the surfel's plane at
# homogeneous disc coordinates dx * PER_X + dy * PER_Y + AT_CENTRE. From CHANNELS on come the values to blend:
# the features, the normal and, last, the depth.
PER_X, PER_Y, AT_CENTRE, CENTRE, OPACITY, CHANNELS = 0, 3, 6, 9, 11, 12

# Planes of the image. MEDIAN_OWNER is the index of the surfel that gave the median, for the backward pass.
ALPHA, MEDIAN, MEDIAN_OWNER, BLENDED = range(4)
