"""Features of the backdrop, matched between views, in a COLMAP database.

Reflections slide over the object as the camera moves. Left in, they give a model that looks sound and is far off."""

import itertools
import zlib  # noqa: F401  (if pycolmap is loaded first, zlib hangs and Numba aborts)
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pycolmap

from ..formats.decoding import ListedFocal, listed_focal
from ..formats.images import write_image
from ..parallel import THREADS, each
from .views import View

FEATURE_SIDE = 1280  # pixels; poses are then good to a few hundredths of a degree
DOUBLED_BELOW = 640  # pixels; smaller pictures are enlarged first, to have enough features
FEATURES = 2_000
PEAK_THRESHOLD = 0.002  # SIFT's; a third of COLMAP's: a backdrop is often out of focus
CLEARANCE = 0.015  # of the picture's longer side, kept free around the rough mask
STRIDES = (1, 2, 4, 7, 11)  # each view is matched with those this much later
RANKS = (0, 1, 2, 4, 7, 11, 16)  # and with those at these ranks of similarity, since photos come in any order
RANKING_FEATURES = 200  # of the largest features, by which views are ranked
DESCRIPTOR_LENGTH = 512  # as COLMAP stores them
SAME_FEATURE = 0.96  # cosine between two descriptors
BATCH = max(THREADS, 8)  # views whose features are found at once
EXTRACTION_SHARE = 0.6  # of the time; matching takes the rest
RANSAC_TRIALS = 1_000  # a tenth of COLMAP's, since only neighbouring and similar views are matched


class Lens(NamedTuple):
    """Views that share one share a camera."""

    width: int
    height: int
    focal: ListedFocal


def name_of(index: int) -> str:
    """A view's name in the database. COLMAP's lists of pairs allow no spaces."""
    return f"{index:05d}.png"


def is_turned(view: View) -> bool:
    """Portrait views are laid on their side, to share a lens with the landscape ones."""
    return view.height > view.width


def match_backdrop(
    views: list[View], masks: Callable[[int], np.ndarray], scratch: Path, advance: Callable[[float], None]
) -> Path:
    """The database, which is made in `scratch`. `masks` gives the object in the view of an index."""
    database = scratch / "features.db"
    lenses = defaultdict[Lens, list[int]](list)
    for index, view in enumerate(views):
        lenses[_lens(view)].append(index)
    for folder in ("images", "masks"):
        (scratch / folder).mkdir()
    each(lambda index: _write_backdrop(views[index], masks(index), scratch, name_of(index)), range(len(views)))
    pycolmap.Database.open(database).close()
    done = 0
    for camera, (lens, indices) in enumerate(lenses.items(), 1):
        for first in range(0, len(indices), BATCH):
            batch = indices[first : first + BATCH]
            _extract(list(map(name_of, batch)), lens, camera if first else -1, database)
            done += len(batch)
            advance(EXTRACTION_SHARE * done / len(views))
    pairing = pycolmap.ImportedPairingOptions(match_list_path=scratch / "pairs.txt")
    pairing.match_list_path.write_text("".join(f"{name_of(a)} {name_of(b)}\n" for a, b in _pairs(database)))
    # By default, a homography that fits most matches has the rest thrown away. Before a distant backdrop, that rest
    # is all the parallax there is.
    ransac = {"random_seed": 0, "max_num_trials": RANSAC_TRIALS}
    verification = pycolmap.TwoViewGeometryOptions(ransac=ransac, max_H_inlier_ratio=1.0)
    pycolmap.match_image_pairs(database, pairing_options=pairing, verification_options=verification)
    return database


def _write_backdrop(view: View, mask: np.ndarray, scratch: Path, name: str) -> None:
    grey = cv2.cvtColor(view.picture(FEATURE_SIDE), cv2.COLOR_RGB2GRAY)
    outside = cv2.resize((~mask).view(np.uint8), grey.shape[::-1], interpolation=cv2.INTER_NEAREST)
    clear = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_3) > CLEARANCE * max(grey.shape)
    for folder, image, file in (("images", grey, name), ("masks", np.uint8(255) * clear, f"{name}.png")):
        write_image(scratch / folder / file, np.ascontiguousarray(np.rot90(image, is_turned(view))))


def _lens(view: View) -> Lens:
    width, height = sorted(view.size_within(FEATURE_SIDE), reverse=True)
    return Lens(width, height, listed_focal(view.path))


def _extract(names: list[str], lens: Lens, camera: int, database: Path) -> None:
    """`camera` is the lens's number in the database, or -1 to add it."""
    reader = pycolmap.ImageReaderOptions(
        camera_model="SIMPLE_RADIAL", mask_path=database.parent / "masks", existing_camera_id=camera
    )
    if lens.focal.equivalent:
        reader.default_focal_length_factor = lens.focal.equivalent * np.hypot(lens.width, lens.height) / lens.width
    first_octave = -1 if lens.width < DOUBLED_BELOW else 0
    sift = {"peak_threshold": PEAK_THRESHOLD, "max_num_features": FEATURES, "first_octave": first_octave}
    options = pycolmap.FeatureExtractionOptions(sift=sift)
    images = database.parent / "images"
    mode = pycolmap.CameraMode.SINGLE
    pycolmap.import_images(database, images, mode, names, reader)  # or they would be numbered as their threads finish
    pycolmap.extract_features(database, images, names, mode, reader, options)


def _pairs(database: Path) -> list[tuple[int, int]]:
    with pycolmap.Database.open(database) as opened:
        images = sorted(opened.read_all_images(), key=lambda image: image.name)
        descriptors = [
            opened.read_descriptors(image.image_id).data[-RANKING_FEATURES:].astype(np.float32) for image in images
        ]
    similarity = np.zeros((len(descriptors), len(descriptors)))
    for one, other in itertools.combinations(range(len(descriptors)), 2):
        closest = (descriptors[one] @ descriptors[other].T).max(1, initial=0) / DESCRIPTOR_LENGTH**2
        similarity[one, other] = similarity[other, one] = np.count_nonzero(closest > SAME_FEATURE)
    pairs = {(first, first + stride) for stride in STRIDES for first in range(len(descriptors) - stride)}
    for one, row in enumerate(np.argsort(-similarity, kind="stable")):
        pairs |= {(min(one, other), max(one, other)) for other in row[np.isin(np.arange(len(row)), RANKS)].tolist()}
    return sorted((one, other) for one, other in pairs if one != other)
