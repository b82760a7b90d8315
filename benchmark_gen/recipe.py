"""Everything that decides a dataset. Each field is both a key of a scene file and an option of the command."""

import tomllib
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from ..formats.errors import PanoLessError

SCENES = Path(__file__).parents[1] / "scenes"
MESH_IMPORTERS = {  # bpy operators
    ".obj": "wm.obj_import",
    ".ply": "wm.ply_import",
    ".stl": "wm.stl_import",
    ".glb": "import_scene.gltf",
    ".gltf": "import_scene.gltf",
    ".fbx": "import_scene.fbx",
}
PATHS = ("plus", "cross", "handheld", "spiral", "walk")
MAX_LENGTH = 1e6  # Blender units, for a distance or a coordinate; single precision loses small detail beyond it
MAX_PROFILE_POINTS = 200  # about 600,000 vertices
FAULTS = {  # each one's value in an ideal camera, and with `phone`
    "contrast": (1.0, 1.15),
    "shoulder": (0.0, 1.5),
    "vignetting": (0.0, 0.25),
    "rolling_shutter": (0.0, 0.3),
    "motion_blur": (0.0, 0.15),
    "noise": (0.0, 0.03),
    "flicker": (0.0, 0.1),
}


@dataclass(frozen=True)
class Setting:
    """What a field accepts. `count` values of `kind`, within `limits` or among `choices`."""

    kind: type
    help: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] | None = None
    count: int = 1
    on_set: bool = False  # recorded only where it is used, so a dataset without such settings keeps its record

    def check(self, name: str, value: Any) -> Any:
        """The value in its stored form. One number stands for all of a tuple."""
        values = list(value) if isinstance(value, list | tuple) else [value]
        if len(values) not in (1, self.count) or not all(map(self._accepts, values)):
            raise PanoLessError(f"{name} must be {self._wanted()}, not {value!r}.")
        values = [self.kind(one) for one in values] * (self.count // len(values))
        return tuple(values) if self.count > 1 else values[0]

    def _accepts(self, value: Any) -> bool:
        if self.limits:
            return type(value) in (int, self.kind) and self.limits[0] <= value <= self.limits[1]
        return isinstance(value, self.kind) and (not self.choices or value in self.choices)

    def _wanted(self) -> str:
        if self.kind is bool:
            return "true or false"
        if not self.limits:
            return f"one of {', '.join(self.choices)}" if self.choices else "text"
        what = f"1 or {self.count} numbers" if self.count > 1 else "a whole number" if self.kind is int else "a number"
        return f"{what} from {self.limits[0]:.10g} to {self.limits[1]:.10g}"


def _setting(default: Any, *accepts: Any, **named: Any) -> Any:
    return field(default=default, metadata={"setting": Setting(*accepts, **named)})


def _on_set(default: Any, *accepts: Any) -> Any:
    return _setting(default, *accepts, on_set=True)


@dataclass(frozen=True)
class Recipe:
    """Angles are in degrees. The reflector is either a `profile` turned on a lathe, or comes from a `file`."""

    profile: tuple[tuple[float, float], ...] = ()  # (radius, height) control points, from the axis back to the axis
    axis: str = _setting("Z", str, "the axis that a profile turns about", choices=("X", "Y", "Z"))
    file: str | None = _setting(None, str, "a mesh or .blend file that holds the reflector")
    object: str | None = _setting(None, str, "the reflector's name in a .blend (default: its active object)")
    roughness: float | None = _setting(None, float, "of the reflector (default: 0.02)", (0, 1))
    metallic: float | None = _setting(None, float, "of the reflector (default: 1)", (0, 1))
    tint: tuple[float, ...] | None = _setting(None, float, "linear R G B (default: 1)", (0, 1), count=3)
    hdri: str | None = _setting(None, str, "an equirectangular image to use as the world")
    hdri_rotation: float = _setting(0.0, float, "turns the HDRI about Z, degrees", (-360, 360))

    path: str = _setting("plus", str, "the shape of the camera path", choices=PATHS)
    span: tuple[float, ...] = _setting((60.0, 60.0), float, "degrees to each side, then up and down", (0, 85), count=2)
    azimuth: float = _setting(0.0, float, "where the path is centred, degrees from +X toward +Y", (-360, 360))
    elevation: float = _setting(0.0, float, "and degrees above the horizon", (-90, 90))
    distance: float | None = _setting(
        None, float, "to the reflector's centre (default: fills the frame)", (1 / MAX_LENGTH, MAX_LENGTH)
    )
    fov: float | None = _setting(
        None, float, "degrees (default: 39.6, or what fills the frame at --distance)", (1, 150)
    )
    train_views: int = _setting(100, int, "number of training views", (1, 2000))
    test_views: int = _setting(200, int, "number of test views", (0, 2000))
    jitter: float = _setting(0.0, float, "RMS error of the listed training rotations, degrees", (0, 45))

    size: int = _setting(800, int, "width and height of a frame, pixels", (16, 4096))
    samples: int = _setting(32, int, "Cycles samples per pixel", (1, 4096))
    map_height: int = _setting(512, int, "rows of the true maps", (16, 4096))
    seed: int = _setting(0, int, "for everything that is random", (0, 2**31 - 1))

    table: float = _on_set(0.0, float, "the side of a table under the reflector, in its radii", (0, 100))
    props: int = _on_set(0, int, "number of boxes and cans on the table", (0, 12))
    backdrop: bool = _on_set(False, bool, "training frames show the surroundings; all settings below imply it")
    photographer: bool = _on_set(False, bool, "a figure follows the camera")
    clip: bool = _on_set(False, bool, "also write the training frames as an H.264 clip")
    phone: bool = _on_set(False, bool, "give a phone's value to each fault below that is not set")
    contrast: float | None = _on_set(None, float, "the response curve's exponent about mid grey", (0.5, 2))
    shoulder: float | None = _on_set(None, float, "stops above white that the response curve compresses", (0, 6))
    vignetting: float | None = _on_set(None, float, "share of the light that the corners lose", (0, 0.9))
    rolling_shutter: float | None = _on_set(None, float, "RMS turn from the top row to the bottom, degrees", (0, 5))
    motion_blur: float | None = _on_set(None, float, "RMS turn while a row is exposed, degrees", (0, 5))
    noise: float | None = _on_set(None, float, "shot noise at mid grey, as a share of it", (0, 1))
    flicker: float | None = _on_set(None, float, "RMS change of the frames' exposure, stops", (0, 3))

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, setting.check(name, getattr(self, name)))
        object.__setattr__(self, "profile", _checked_profile(self.profile))

    def fault(self, name: str) -> float:
        """The value that one of `FAULTS` takes."""
        return FAULTS[name][self.phone] if getattr(self, name) is None else getattr(self, name)

    @property
    def is_filmed(self) -> bool:
        """Whether the training frames are a camera's pictures with masks, and not cut-outs."""
        has_faults = any(self.fault(name) != ideal for name, (ideal, _) in FAULTS.items())
        return self.backdrop or self.photographer or self.clip or has_faults

    @property
    def is_on_set(self) -> bool:
        return bool(self.table) or self.is_filmed

    @property
    def is_blend(self) -> bool:
        return Path(self.file or "").suffix.lower() == ".blend"

    @property
    def assets(self) -> list[Path]:
        return [Path(asset) for asset in (self.file, self.hdri) if asset]


SETTINGS: dict[str, Setting] = {one.name: one.metadata["setting"] for one in fields(Recipe) if one.metadata}


def scene_names() -> list[str]:
    return sorted(path.stem for path in SCENES.glob("*.toml"))


def load_recipe(scene: str, **overrides: Any) -> Recipe:
    """The recipe for a built-in scene's name, or for the path of a scene file, a mesh or a .blend."""
    source = SCENES / f"{scene.lower()}.toml" if scene.lower() in scene_names() else Path(scene)
    if not source.is_file():
        raise PanoLessError(f"{scene} is neither a file nor one of the scenes {', '.join(scene_names())}.")
    listed = _read_scene_file(source) if source.suffix.lower() == ".toml" else {"file": str(source)}
    values = listed | overrides
    if not values.get("hdri") and not Recipe(**values).is_blend:
        values["hdri"] = str(SCENES / "hdri" / "courtyard.exr")
    recipe = Recipe(**values)
    if bool(recipe.file) == bool(recipe.profile):
        raise PanoLessError(f"{source} needs either a profile or a file as its reflector.")
    if recipe.file and not recipe.is_blend and Path(recipe.file).suffix.lower() not in MESH_IMPORTERS:
        raise PanoLessError(f"{recipe.file} is not a scene (.toml, .blend) or a mesh ({', '.join(MESH_IMPORTERS)}).")
    if recipe.object and not recipe.is_blend:
        raise PanoLessError(f"object picks the reflector in a .blend, and {scene} is not one.")
    if 0 < recipe.table < 2:
        raise PanoLessError(f"table must be 0, or 2 or more so that the reflector fits on it, not {recipe.table:g}.")
    if recipe.props and not recipe.table:
        raise PanoLessError("Props need a table; add --table 10, or --props 0.")
    if recipe.clip and recipe.size % 2:
        raise PanoLessError(f"An H.264 clip needs an even size, not {recipe.size}.")
    for asset in recipe.assets:
        if not asset.is_file():
            raise PanoLessError(f"{asset} does not exist.")
    return recipe


def _read_scene_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise PanoLessError(f"Cannot read {path}: {error}.") from error
    if unknown := sorted(set(values) - {"profile", *SETTINGS}):
        raise PanoLessError(f"{path} has the unknown key {unknown[0]!r}.")
    assets = {key: str(path.parent / values[key]) for key in ("file", "hdri") if isinstance(values.get(key), str)}
    return values | assets


def _checked_profile(profile: Any) -> tuple[tuple[float, float], ...]:
    try:
        points = tuple((float(radius), float(height)) for radius, height in profile)
    except (TypeError, ValueError, OverflowError) as error:
        raise PanoLessError("profile must be a list of [radius, height] pairs.") from error
    in_range = all(0 < radius < MAX_LENGTH for radius, _ in points[1:-1])
    in_range &= all(abs(height) < MAX_LENGTH for _, height in points)
    if points and not (3 <= len(points) <= MAX_PROFILE_POINTS and in_range and points[0][0] == points[-1][0] == 0):
        raise PanoLessError(f"profile needs 3 to {MAX_PROFILE_POINTS} points, with radius 0 at its two ends only.")
    return points
