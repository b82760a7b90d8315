"""The names of a generated dataset's files. `docs/generator.md` describes their content."""

FORMAT_VERSION = 1

RECORD = "dataset.json"
TRUE_ENVIRONMENT = "truth/environment.exr"
TRUE_CUBEMAP = "truth/cubemap.exr"
TRUE_VISIBILITY = "truth/visibility.exr"
TRUE_CAMERAS = "truth/transforms_train.json"  # the training poses without jitter

# Each follows a frame's file_path, such as "./train/r_0".
COLOUR = ".png"
LINEAR = ".exr"
MASK = "_mask.png"
NORMAL = "_normal.npy"
DEPTH = "_depth.exr"
