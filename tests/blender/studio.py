"""Scenes, renders and readers for the tests. They share nothing with the product."""

import json
import os
import tempfile
import time
from pathlib import Path

import bpy
import numpy as np
import OpenEXR
import psutil
from bl_ext.user_default import panoless
from mathutils import Vector

INSTALLED = Path(panoless.__file__).parent
TRAINER_PYTHON = os.environ["PANOLESS_TEST_PYTHON"]
CITY = INSTALLED / "scenes" / "hdri" / "city.exr"
CODE_GAIN = 3.0  # well above 1, so that any clipping or sRGB curve shows
AROUND = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0.28, 0, 0.96), (0, 0.28, -0.96)]  # Cycles wraps at a pole


def read_exr(path):
    (channel,) = OpenEXR.File(str(path)).channels().values()
    return channel.pixels.astype(float)


def write_exr(path, image):
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"RGB": np.ascontiguousarray(image, np.float32)}).write(str(path))


def texel_directions(height):
    rows, columns = np.mgrid[:height, : 2 * height] + 0.5
    polar, azimuth = rows / height * np.pi, (0.5 - columns / (2 * height)) * 2 * np.pi
    return np.dstack([np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)])


def code(directions):
    """The colour that the direction-coded world has in each direction."""
    return CODE_GAIN * (0.5 + 0.4 * np.asarray(directions, float))


def with_nodes(owner):
    if owner.node_tree is None:
        owner.use_nodes = True
    return owner


def _world_of(kind):
    bpy.context.scene.world = with_nodes(bpy.data.worlds.new("True"))
    tree = bpy.context.scene.world.node_tree
    node = tree.nodes.new(kind)
    tree.links.new(node.outputs[0], tree.nodes["Background"].inputs["Color"])
    return tree, node


def coded_world():
    """From nodes, so that no image layout is involved."""
    tree, node = _world_of("ShaderNodeVectorMath")
    node.operation, bpy.context.scene.world.cycles.sampling_method = "MULTIPLY_ADD", "NONE"
    tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["Generated"], node.inputs[0])
    node.inputs[1].default_value, node.inputs[2].default_value = [0.4 * CODE_GAIN] * 3, [0.5 * CODE_GAIN] * 3
    return bpy.context.scene.world


def hdri_world(path):
    _world_of("ShaderNodeTexEnvironment")[1].image = bpy.data.images.load(str(path))
    return bpy.context.scene.world


def ball(name="Ball", location=(0, 0, 0), radius=1.0, metallic=1.0):
    bpy.ops.mesh.primitive_uv_sphere_add(segments=96, ring_count=48, radius=radius, location=location)
    made = bpy.context.active_object
    made.name = name
    made.data.shade_smooth()
    material = with_nodes(bpy.data.materials.new(name))
    inputs = material.node_tree.nodes["Principled BSDF"].inputs
    inputs["Base Color"].default_value, inputs["Metallic"].default_value = (1, 1, 1, 1), metallic
    inputs["Roughness"].default_value = inputs["Specular IOR Level"].default_value = 0
    made.data.materials.append(material)
    return made


def shoot(toward, origin=(0, 0, 0), size=4, samples=1, width=1e-3):
    """Cycles' linear RGBA, through an orthographic camera."""
    scene = bpy.context.scene
    camera = bpy.data.objects.new("Probe", bpy.data.cameras.new("Probe"))
    camera.data.type, camera.data.ortho_scale, camera.location = "ORTHO", width, origin
    camera.rotation_euler = Vector(toward).to_track_quat("-Z", "Y").to_euler()
    scene.collection.objects.link(camera)
    scene.camera, scene.render.engine, scene.render.resolution_percentage = camera, "CYCLES", 100
    scene.render.resolution_x = scene.render.resolution_y = size
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.use_adaptive_sampling = samples, False, False
    # The world's importance map is most of a small render's time.
    scene.world.cycles.sampling_method = "MANUAL" if samples > 1 else "NONE"
    scene.world.cycles.sample_map_resolution = min(4 * max((one.size[0] for one in bpy.data.images), default=4), 2048)
    scene.render.image_settings.file_format, scene.render.image_settings.color_depth = "OPEN_EXR", "32"
    with tempfile.TemporaryDirectory() as folder:
        scene.render.filepath = f"{folder}/probe.exr"
        bpy.ops.render.render(write_still=True)
        bpy.data.objects.remove(camera)
        return read_exr(scene.render.filepath)


def sky(direction):
    """The world's colour in one direction."""
    return shoot(direction)[..., :3].mean((0, 1))


def diffuse_ball(toward=((1, 0.3, -0.4), (-1, -0.3, 0.4))):
    """The pixels of a white matte ball, seen from opposite sides."""
    matte = ball("Matte", metallic=0)
    bpy.context.scene.render.film_transparent = True
    views = np.array([shoot(one, -3 * Vector(one), size=8, samples=1024, width=2) for one in toward])
    bpy.context.scene.render.film_transparent = False
    bpy.data.objects.remove(matte)
    return views[views[..., 3] > 0.999][:, :3]


def relative_error(found, true):
    return np.abs(found - true).sum() / true.sum()


def write_result(folder, environment, visibility=None, **report):
    """The least that a result made elsewhere holds."""
    folder.mkdir(parents=True, exist_ok=True)
    write_exr(folder / "environment.exr", environment)
    write_exr(
        folder / "visibility.exr", np.ones_like(environment) if visibility is None else np.dstack([visibility] * 3)
    )
    (folder / "report.json").write_text(json.dumps({"format_version": 1, "coverage": 0.5, "warnings": []} | report))
    return folder


def has_ended(process):
    """An orphan stays a zombie where nothing reaps it."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, poll=lambda: None):
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 600
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
        poll()
