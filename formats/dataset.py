"""The names of a generated dataset's files. `docs/generator.md` describes their content."""

FORMAT_VERSION = 1

RECORD = "dataset.json"
TRUE_ENVIRONMENT = "truth/environment.exr"
TRUE_CUBEMAP = "truth/cubemap.exr"
TRUE_VISIBILITY = "truth/visibility.exr"
TRUE_CAMERAS = "truth/transforms_train.json"  # the training poses without jitter
TRUE_DISTANCE = "truth/distance.exr"
TRUE_LAYOUT = "truth/layout.json"
TRUE_PHONE = "truth/phone.json"
IMAGES = "images"
MASKS = "masks"
CLIP = "clip.mp4"

# Each follows a frame's file_path, such as "./train/r_0".
COLOUR = ".png"
LINEAR = ".exr"
MASK = "_mask.png"
NORMAL = "_normal.npy"
DEPTH = "_depth.exr"


def frame_name(index: int) -> str:
    """Of a clip's frame, counted from 0. A result from a dataset's clip then names its cameras as the dataset does."""
    return f"frame_{index:06d}"
