# mypy: disable-error-code="valid-type"
"""What a .blend stores. Names and enum numbers are permanent: files from earlier releases depend on them."""

import math
import zlib
from typing import Any

import bpy
from bpy.props import (
    BoolProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntProperty,
    PointerProperty,
    StringProperty,
)

from ..formats.axes import AXES, CAMERAS
from ..formats.materials import MATERIALS
from . import node_names

FILLS = (
    ("SMOOTH", "Smooth Fill", "Continue the seen directions smoothly", 0),
    ("COLOR", "Color", "One color", 1),
    ("HDRI", "HDRI", "Another environment image", 2),
)
_RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"}


def _material_items() -> list[tuple[str, str, str, int]]:
    """Numbered by a hash of the name, so that adding a material never changes a stored one."""
    named = [name for name in MATERIALS if name != "auto"]
    return [
        ("auto", "Automatic", "Work the reflector's material out from the capture", 0),
        *((name, bpy.path.display_name(name), "", 2 + zlib.crc32(name.encode()) % 2**20) for name in named),
        ("CUSTOM", "Custom", "Give the reflectance as a color", 1),
    ]


def _angle(name: str, description: str, default: float, low: float, high: float) -> Any:
    default, low, high = map(math.radians, (default, low, high))
    return FloatProperty(
        name=name, description=description, subtype="ANGLE", default=default, min=low, max=high, step=100, options=set()
    )


def _count(name: str, description: str, default: int, low: int, high: int) -> Any:
    return IntProperty(name=name, description=description, default=default, min=low, max=high, options=set())


def _choice(name: str, default: str, *items: tuple[str, str, str, int]) -> Any:
    return EnumProperty(name=name, items=items, default=default, options=set())


def _forget_box(settings: "SceneSettings", context: bpy.types.Context) -> None:
    settings.use_box = False


class SceneSettings(bpy.types.PropertyGroup):
    source: _choice(
        "Source",
        "OBJECT",
        ("OBJECT", "Object", "Render a shiny object of this scene, then reconstruct from those views", 0),
        (
            "CAPTURE",
            "Capture",
            "Reconstruct from a video, photos of a shiny object or a chrome ball, or a posed capture",
            1,
        ),
        ("TRACKED", "Tracked Camera", "Reconstruct from the scene's camera and the plates that it was matched to", 2),
    )
    reflector: PointerProperty(
        name="Reflector", description="The shiny object. Leave empty to use the active one", type=bpy.types.Object
    )
    capture: StringProperty(
        name="Capture",
        description="A video, a photo or a folder of them, a COLMAP project, or a transforms.json or its folder",
        subtype="FILE_PATH",
        options=_RELATIVE,
        update=_forget_box,
    )
    clip: PointerProperty(
        name="Plates",
        description="Leave empty to use the Camera Solver's clip, the camera's background or the scene's active clip",
        type=bpy.types.MovieClip,
        update=_forget_box,
    )
    use_box: BoolProperty(
        name="Use Box", description="Mask what is in the box, rather than find the object automatically", options=set()
    )
    box: FloatVectorProperty(
        name="Box",
        description="Left, top, right and bottom of the object, as shares of the first frame from its top left",
        size=4,
        default=(0.25, 0.25, 0.75, 0.75),
        min=0,
        max=1,
        options=set(),
    )
    colour_space: StringProperty(
        name="Color Space",
        description="The frames' OpenColorIO name, such as ACEScg or Apple Log. Leave empty to go by the files",
        options=set(),
    )
    up: _choice(
        "Up Axis",
        "AUTO",
        ("AUTO", "Automatic", "Z for a transforms.json, and from the cameras for anything else", 0),
        (CAMERAS, "From the Cameras", "Take the cameras to have been held level", 1),
        *((name, name, f"The poses' {name} axis points up", number) for number, name in enumerate(AXES, 2)),
    )
    output: StringProperty(
        name="Output",
        description="Each run gets a new folder in here. While the file is unsaved, // is PanoLess in your home folder",
        subtype="DIR_PATH",
        default="//panoless",
        options=_RELATIVE,
    )

    path: _choice(
        "Shape",
        "SPIRAL",
        ("PLUS", "Plus", "Two straight arms in a plane, as in the paper", 0),
        ("CROSS", "Cross", "Two arcs at a constant distance", 1),
        ("HANDHELD", "Handheld", "One wandering sweep from side to side", 2),
        ("SPIRAL", "Spiral", "Outward from the middle, which covers the spans evenly", 3),
    )
    span_horizontal: _angle("Span", "How far the cameras reach to each side", 60, 0, 85)
    span_vertical: _angle("Vertical", "How far the cameras reach up and down", 35, 0, 85)
    azimuth: _angle("Direction", "Where the arc is centered, from +X toward +Y. The front view is -90", -90, -360, 360)
    elevation: _angle("Elevation", "How far above the horizon the arc is centered", 15, -90, 90)
    distance: FloatProperty(
        name="Distance",
        description="From the reflector's center. The lens zooms to fit. 0 picks the distance for a 50 mm lens",
        subtype="DISTANCE",
        min=0,
        max=1e6,
        options=set(),
    )
    train_views: _count("Views", "How many views to reconstruct from", 60, 6, 2000)
    test_views: _count("Test Views", "Extra views that Render Dataset holds out for evaluation", 0, 0, 2000)
    size: _count("Resolution", "Width and height of each view, in pixels", 400, 16, 4096)
    samples: _count("Samples", "Cycles samples per pixel", 16, 1, 4096)
    as_mirror: BoolProperty(
        name="Render as Mirror", description="Render the reflector as chrome, whatever its material", options=set()
    )
    show_cameras: BoolProperty(name="Show Cameras", description="Draw the arc in the viewport", options=set())

    preset: _choice(
        "Quality",
        "STANDARD",
        ("DRAFT", "Draft", "A quick look", 0),
        ("STANDARD", "Standard", "The most accurate", 1),
        ("PAPER", "Paper", "The method as published, for comparison. It takes hours on a CPU", 2),
    )
    device: _choice(
        "Device",
        "AUTO",
        ("AUTO", "Automatic", "Render and train on a GPU where there is one", 0),
        ("CPU", "CPU", "Render and train on the CPU", 1),
        ("CUDA", "CUDA", "Train on an NVIDIA GPU, or fail", 2),
    )
    material: _choice("Material", "auto", *_material_items())
    reflectance: FloatVectorProperty(
        name="Reflectance",
        description="The share of light that the reflector returns head-on",
        subtype="COLOR",
        default=(1, 1, 1),
        min=0.01,
        max=1,
        options=set(),
    )
    map_height: _choice(
        "Map Size",
        "AUTO",
        ("AUTO", "Automatic", "As much as the capture resolves", 0),
        ("512", "1K", "1024 x 512", 512),
        ("1024", "2K", "2048 x 1024", 1024),
        ("2048", "4K", "4096 x 2048", 2048),
    )

    def chosen_reflector(self, context: bpy.types.Context) -> bpy.types.Object | None:
        return self.reflector or context.view_layer.objects.active

    def arc(self) -> dict[str, Any]:
        """The fields of the generator's recipe that place the cameras."""

        def degrees(radians: float) -> float:
            return round(math.degrees(radians), 3)

        return {
            "path": self.path.lower(),
            "span": (degrees(self.span_horizontal), degrees(self.span_vertical)),
            "azimuth": degrees(self.azimuth),
            "elevation": degrees(self.elevation),
            "train_views": self.train_views,
        } | ({"distance": self.distance} if self.distance else {})


def _fill_socket(settings: "WorldSettings") -> bpy.types.NodeSocket:
    return settings.id_data.node_tree.nodes[node_names.MASK].inputs["Fill"]


class WorldSettings(bpy.types.PropertyGroup):
    """The look of a world lives in its nodes alone, so that it renders without the add-on."""

    result: StringProperty(
        name="Result", description="The folder that this world came from", subtype="DIR_PATH", options=_RELATIVE
    )
    sun: PointerProperty(type=bpy.types.Object)
    has_inferred_sun: BoolProperty(description="The map's sun comes from the object's shadow", options=set())
    light_remark: StringProperty(description="What the result's report says about clipped light", options=set())
    may_be_dim: BoolProperty(description="Nothing in the capture tells how strong some light is", options=set())
    fill: EnumProperty(
        name="Unseen",
        description="What fills the directions that the capture did not show",
        items=FILLS,
        get=lambda self: _fill_socket(self).default_value,
        set=lambda self, value: setattr(_fill_socket(self), "default_value", value),
        options=set(),
    )


CLASSES = (SceneSettings, WorldSettings)
