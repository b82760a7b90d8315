"""PLY files: surfels in the layout of 3D Gaussian splatting, and triangle meshes."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement, PlyParseError

from .errors import PanoLessError

FLATNESS = 5.0  # viewers expect a third scale; it is this much smaller, in natural logarithms
SH_DC = 0.5 / np.sqrt(np.pi)  # viewers store colour as the first spherical harmonic's coefficient
PROPERTIES = {
    "positions": ["x", "y", "z"],
    "opacity_logits": ["opacity"],
    "log_scales": ["scale_0", "scale_1"],
    "rotations": [f"rot_{index}" for index in range(4)],
    **{name: [f"{name}_{index}" for index in range(3)] for name in ("diffuse", "reflectance", "correction")},
}


def write_splats(path: Path, arrays: dict[str, np.ndarray], normals: np.ndarray, colours: np.ndarray) -> None:
    """`arrays` has the keys of `PROPERTIES`, in their order. The `colours` are for viewers, in sRGB from 0 to 1."""
    columns = dict(zip(PROPERTIES["positions"], arrays["positions"].T, strict=True))
    columns |= zip(["nx", "ny", "nz"], normals.T, strict=True)
    columns |= zip([f"f_dc_{index}" for index in range(3)], (colours.T - 0.5) / SH_DC, strict=True)
    for name, array in arrays.items():
        columns |= zip(PROPERTIES[name], array.T, strict=True)
        if name == "log_scales":
            columns["scale_2"] = array.min(1) - FLATNESS
    table = np.rec.fromarrays(list(columns.values()), dtype=[(name, "<f4") for name in columns])
    PlyData([PlyElement.describe(table, "vertex")]).write(path)


def read_splats(path: Path) -> dict[str, np.ndarray]:
    try:
        table = PlyData.read(path)["vertex"]
        return {name: np.stack([table[key] for key in keys], 1) for name, keys in PROPERTIES.items()}
    except (OSError, PlyParseError, KeyError, ValueError) as error:
        raise PanoLessError(f"{path} is missing or damaged: {error}.") from error


def write_mesh(path: Path, vertices: np.ndarray, normals: np.ndarray, triangles: np.ndarray) -> None:
    points = np.rec.fromarrays([*vertices.T, *normals.T], dtype=[(n, "<f4") for n in ("x", "y", "z", "nx", "ny", "nz")])
    faces = np.rec.fromarrays([triangles], dtype=[("vertex_indices", "<i4", 3)])
    PlyData([PlyElement.describe(points, "vertex"), PlyElement.describe(faces, "face")]).write(path)
