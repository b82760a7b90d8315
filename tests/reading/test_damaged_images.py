"""Image files that are truncated or damaged."""

import io

import numpy as np
import pytest
from analytic import write_exr
from captures import (
    reusing_folder,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from panoless.formats.errors import PanoLessError
from panoless.formats.photos import read_photo
from PIL import ExifTags, Image, ImageCms


def saved(suffix, folder):
    """A small image's bytes, with EXIF and a profile where the format has them."""
    pixels, stream, exif = np.random.default_rng(0).integers(0, 255, (24, 24, 4), np.uint8), io.BytesIO(), Image.Exif()
    if suffix == ".exr":
        write_exr(folder / "whole.exr", pixels)
        return (folder / "whole.exr").read_bytes()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.Exif] = 6, {ExifTags.Base.ExposureTime: 0.01}
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    kind = Image.registered_extensions()[suffix]
    Image.fromarray(pixels[..., : 3 if suffix == ".jpg" else 4]).save(
        stream, kind, exif=exif.tobytes(), icc_profile=profile
    )
    return stream.getvalue()


suffixes = st.sampled_from([".png", ".jpg", ".exr", ".tif", ".webp"])


@settings(reusing_folder, max_examples=100)
@given(suffixes, st.floats(0, 0.95))
def test_a_truncated_image_gives_our_error(tmp_path, suffix, share):
    content, path = saved(suffix, tmp_path), tmp_path / f"image{suffix}"
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(PanoLessError, match=path.name):
        read_photo(path)


@settings(reusing_folder, max_examples=300)
@given(suffixes, st.integers(0, 10**6))
def test_a_damaged_image_gives_our_error_or_pixels(tmp_path, suffix, seed):
    content, path = np.frombuffer(saved(suffix, tmp_path), np.uint8).copy(), tmp_path / f"image{suffix}"
    rng = np.random.default_rng(seed)
    content[rng.integers(0, min(len(content), 900), 3)] = rng.integers(0, 256, 3)
    path.write_bytes(content)
    try:
        assert read_photo(path).colour.shape[2] == 3
    except PanoLessError as error:
        assert path.name in str(error)
