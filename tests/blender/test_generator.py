"""Datasets against analytic truth: a mirror ball in a direction-coded world."""

import hashlib
import json
import subprocess
import sys
from types import SimpleNamespace

import bpy
import numpy as np
import pytest
import studio
from bl_ext.user_default.panoless.benchmark_gen.cycles import choose_device
from bl_ext.user_default.panoless.benchmark_gen.generate import generate
from bl_ext.user_default.panoless.benchmark_gen.recipe import load_recipe
from bl_ext.user_default.panoless.benchmark_gen.visibility import share_of_sphere
from bl_ext.user_default.panoless.formats.errors import PanoLessError
from bl_ext.user_default.panoless.formats.sphere import cube_directions
from PIL import Image

CENTRE, RADIUS = np.array([3.0, -2.0, 1.0]), 0.5
TINY = {"size": 32, "samples": 2, "train_views": 2, "test_views": 1, "map_height": 16}
SCRIPT = [sys.executable, studio.INSTALLED / "gen_shiny_partial.py"]


def make(scene, output, listener=lambda event: None, **settings):
    generate(load_recipe(str(scene), **TINY | settings), output, listener, "cpu")
    return output


def saved(folder):
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scène 1.blend"))
    return bpy.data.filepath


def views(dataset, name="transforms_train.json"):
    """Each frame's path, camera position and pixel rays, read as code written for the paper's dataset does."""
    listed = json.loads((dataset / name).read_text())
    for frame in listed["frames"]:
        stem, pose = dataset / frame["file_path"], np.array(frame["transform_matrix"])
        size = Image.open(f"{stem}.png").width
        steps = ((np.arange(size) + 0.5) / size * 2 - 1) * np.tan(listed["camera_angle_x"] / 2)
        x, y = np.meshgrid(steps, -steps)
        yield stem, pose[:3, 3], np.dstack([x, y, -np.ones_like(x)]) @ pose[:3, :3].T


@pytest.fixture(scope="module")
def ball_dataset(tmp_path_factory):
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    studio.coded_world()
    studio.ball(location=CENTRE, radius=RADIUS)
    scene = bpy.context.scene  # settings that must not reach the dataset
    scene.cycles.film_exposure, scene.render.resolution_percentage, scene.render.use_border = 0.3, 50, True
    scene.render.border_max_x, scene.render.pixel_aspect_x, scene.view_settings.exposure = 0.5, 2, -2
    bpy.ops.object.camera_add()
    scene.timeline_markers.new("Cut", frame=1).camera = bpy.context.active_object
    folder = tmp_path_factory.mktemp("ball #1")
    settings = {"size": 128, "samples": 16, "train_views": 4, "test_views": 2, "map_height": 64, "path": "handheld"}
    return make(saved(folder), folder / "données", object="Ball", **settings)


@pytest.mark.parametrize("split", ["train", "test"])
def test_frames_normals_depth_and_masks_match_an_analytic_ball(ball_dataset, split):
    for stem, position, rays in views(ball_dataset, f"transforms_{split}.json"):
        length = np.linalg.norm(rays, axis=-1)
        along = rays @ (CENTRE - position) / length
        inside = RADIUS**2 - (np.sum((CENTRE - position) ** 2) - along**2)
        depth = (along - np.sqrt(inside.clip(0))) / length
        normal = (position + depth[..., None] * rays - CENTRE) / RADIUS
        rays = rays / length[..., None]
        reflected = rays - 2 * np.sum(rays * normal, -1, keepdims=True) * normal
        well_inside, outside = inside > (0.4 * RADIUS) ** 2, inside < -((0.3 * RADIUS) ** 2)

        frame, stored_normal = studio.read_exr(f"{stem}.exr"), np.load(f"{stem}_normal.npy")
        assert np.abs(frame[..., :3] - studio.code(reflected))[well_inside].max() < 0.02
        assert frame[..., 3].sum() == pytest.approx((inside > 0).sum(), rel=0.01)
        assert stored_normal.dtype == np.float32
        assert np.degrees(np.linalg.norm(stored_normal - normal, axis=-1)[well_inside].mean()) < 0.1
        stored_depth = studio.read_exr(f"{stem}_depth.exr")
        assert np.abs(stored_depth - depth)[well_inside].max() < 0.005 * RADIUS
        assert not any(image[outside].any() for image in (frame, stored_normal, stored_depth))

        png = np.array(Image.open(f"{stem}.png"))
        covered = frame[..., 3] > 0
        straight = (frame[covered, :3] / frame[covered, 3:]).clip(0, 1)
        assert np.abs(png[covered, :3] - 255 * (1.055 * straight ** (1 / 2.4) - 0.055)).max() < 0.51
        assert np.abs(png[..., 3] - 255 * frame[..., 3]).max() < 0.51
        assert np.array_equal(Image.open(f"{stem}_mask.png"), png[..., 3])


def test_true_maps_hold_each_directions_code(ball_dataset):
    environment, cubemap = (
        studio.read_exr(ball_dataset / "truth" / name) for name in ("environment.exr", "cubemap.exr")
    )
    assert np.abs(environment - studio.code(studio.texel_directions(64))).max() < 0.01
    assert np.abs(cubemap - studio.code(cube_directions(32))).max() < 0.01


def test_a_flat_mirror_sees_the_cone_that_it_subtends(tmp_path):
    bpy.ops.mesh.primitive_circle_add(vertices=128, fill_type="NGON", rotation=(0, np.pi / 2, 0))
    settings = {"size": 128, "train_views": 1, "test_views": 0, "span": 0, "distance": 3, "map_height": 128}
    dataset = make(saved(tmp_path), tmp_path / "out", roughness=0, **settings)
    seen, cosine = studio.read_exr(dataset / "truth/visibility.exr")[..., 0], studio.texel_directions(128)[..., 0]
    half_angle = np.arctan(1 / 3)
    assert seen[cosine > np.cos(half_angle - 0.02)].all() and not seen[cosine < np.cos(half_angle + 0.02)].any()
    coverage = json.loads((dataset / "dataset.json").read_text())["coverage"]
    assert coverage == pytest.approx((1 - np.cos(half_angle)) / 2, rel=0.05)


def test_a_reflection_that_hits_the_reflector_again_is_not_seen(tmp_path):
    def seen_behind(wall_top):
        """A floor that, from 30 degrees above, reflects into a wall of the same mesh."""
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        corners = [(1, -1, 0), (1, 1, 0), (0, 1, 0), (0, -1, 0), (0, 1, wall_top), (0, -1, wall_top)]
        mesh = bpy.data.meshes.new("Corner")
        mesh.from_pydata(corners, [], [(0, 1, 2, 3), (3, 2, 4, 5)])
        bpy.context.scene.collection.objects.link(bpy.data.objects.new("Corner", mesh))
        settings = {"size": 96, "train_views": 1, "test_views": 0, "span": 0, "elevation": 30, "map_height": 64}
        dataset = make(saved(tmp_path), tmp_path / "out", object="Corner", roughness=0, **settings)
        x, y, _ = np.moveaxis(studio.texel_directions(64), -1, 0)
        return studio.read_exr(dataset / "truth/visibility.exr")[(x < 0) & (np.abs(y) < 0.1)].sum()

    assert seen_behind(wall_top=1.5) == 0 < seen_behind(wall_top=-0.01)


def test_true_visibility_follows_the_rendered_subdivision(tmp_path):
    bpy.ops.mesh.primitive_cube_add()
    bpy.context.active_object.data.shade_smooth()
    modifier = bpy.context.active_object.modifiers.new("Round", "SUBSURF")
    modifier.levels, modifier.render_levels = 0, 4
    dataset = make(saved(tmp_path), tmp_path / "out", size=256, span=0, train_views=1, test_views=0, roughness=0)
    assert json.loads((dataset / "dataset.json").read_text())["coverage"] > 0.5


def test_other_objects_and_lamps_show_in_the_reflector_and_the_truth_but_never_hide_it(tmp_path):
    bpy.ops.mesh.primitive_plane_add(size=2, location=(2, 0, 0), rotation=(0, np.pi / 2, 0))
    glow = studio.with_nodes(bpy.data.materials.new("Glow"))
    inputs = glow.node_tree.nodes["Principled BSDF"].inputs
    inputs["Emission Color"].default_value, inputs["Emission Strength"].default_value = (1, 0, 0, 1), 5
    inputs["Base Color"].default_value, inputs["Specular IOR Level"].default_value = (0, 0, 0, 1), 0
    bpy.context.active_object.data.materials.append(glow)
    bpy.ops.object.light_add(type="SUN")
    sun = bpy.context.active_object.data
    sun.color, sun.energy, sun.angle = (0, 0, 1), 2, np.radians(20)
    studio.ball()
    dataset = make(saved(tmp_path), tmp_path / "out", span=0, samples=16, map_height=64)
    frame, truth = studio.read_exr(dataset / "train/r_0.exr"), studio.read_exr(dataset / "truth/environment.exr")
    assert frame[16, 16] == pytest.approx([5, 0, 0, 1], abs=0.05) and frame[0, 0, 3] == 0
    assert truth[32, 64] == pytest.approx([5, 0, 0], abs=0.05)
    assert 4 * np.pi * share_of_sphere(truth[..., 2]) == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "glb", "fbx"])
def test_a_users_mesh_and_hdri_with_a_tint_and_a_turn(tmp_path, suffix):
    bpy.ops.mesh.primitive_cube_add(location=(0, 0, 1))
    bpy.ops.mesh.primitive_cube_add(location=(0, 0, -1))
    exporters = {"glb": bpy.ops.export_scene.gltf, "fbx": bpy.ops.export_scene.fbx}
    exporters.get(suffix, getattr(bpy.ops.wm, f"{suffix}_export"))(filepath=str(tmp_path / f"box.{suffix}"))
    studio.write_exr(tmp_path / "code.exr", studio.code(studio.texel_directions(32)))
    settings = {"hdri": str(tmp_path / "code.exr"), "hdri_rotation": 90, "tint": (1, 0.5, 0.25), "span": 0}
    dataset = make(tmp_path / f"box.{suffix}", tmp_path / "out", **settings)
    frame = studio.read_exr(dataset / "train/r_0.exr")
    # Turned a quarter anticlockwise, what lay toward -Y now lies toward +X.
    assert frame[15:17, 15:17, :3].mean((0, 1)) == pytest.approx(studio.code((0, -1, 0)) * [1, 0.5, 0.25], rel=0.02)
    assert frame[:, 16, 3].sum() == pytest.approx(2 * frame[16, :, 3].sum(), rel=0.1)


def test_the_record_names_versions_seed_and_assets_and_jitter_spares_the_truth(tmp_path):
    dataset = make("mirror", tmp_path / "out", seed=7, jitter=2)
    text = (dataset / "dataset.json").read_text()
    record = json.loads(text)
    assert record["format_version"] == 1 and record["settings"]["seed"] == 7
    assert record["versions"]["blender"] == bpy.app.version_string
    assert record["assets"] == [{"name": "city.exr", "sha256": hashlib.sha256(studio.CITY.read_bytes()).hexdigest()}]
    assert str(studio.INSTALLED) not in text and "table" not in record["settings"]
    pairs = zip(views(dataset), views(dataset / "truth"), strict=True)
    for (listed_stem, _, listed), (true_stem, position, true) in pairs:
        assert listed_stem.resolve() == true_stem.resolve()
        assert np.cross(true.mean((0, 1)), position) == pytest.approx(np.zeros(3), abs=1e-6)
        assert 0.003 < np.abs(listed - true).max() < 0.2


def test_an_interrupted_run_resumes_to_the_same_pixels_and_never_mixes_settings(tmp_path):
    def interrupt(event):
        if event.fraction and event.fraction > 0.5:
            with pytest.raises(PanoLessError, match="Another run is rendering"):
                make(scene, tmp_path / "out")
            raise KeyboardInterrupt

    def contents(dataset):
        return {path.relative_to(dataset): studio.read_exr(path).tobytes() for path in dataset.rglob("*.exr")}

    studio.coded_world()
    studio.ball()
    scene = saved(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        make(scene, tmp_path / "out", interrupt)
    assert not (tmp_path / "out").exists()
    (first,) = tmp_path.glob("out.unfinished-*/train/r_0.png")
    written = first.stat().st_mtime_ns
    other_seed = contents(make(scene, tmp_path / "out", seed=1))
    resumed = make(scene, tmp_path / "out")
    make(scene, resumed, interrupt)  # a finished dataset is not rendered again
    assert (resumed / "train/r_0.png").stat().st_mtime_ns == written
    assert contents(resumed) == contents(make(scene, tmp_path / "whole")) != other_seed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "scène 1.blend", "whole"]


def test_bad_input_is_refused_and_nothing_is_lost(tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("mine/notes.txt", "bad.blend", "bad.exr", "bad.obj"):
        (tmp_path / name).write_text("not that")
    hidden = bpy.data.collections.new("Hidden")
    hidden.hide_render = True
    hidden.objects.link(studio.ball("Hidden"))
    bpy.context.scene.collection.objects.unlink(hidden.objects[0])
    bpy.context.scene.collection.children.link(hidden)
    bpy.ops.object.empty_add()
    blend = saved(tmp_path)
    for scene, output, settings, cause in [
        ("vase", "mine", {}, "not written by PanoLess"),
        (tmp_path / "bad.blend", "out", {}, "cannot read"),
        (tmp_path / "bad.obj", "out", {}, "no mesh|no faces"),
        ("mirror", "out", {"hdri": str(tmp_path / "bad.exr")}, "bad.exr"),
        ("mirror", "out", {"distance": 0.5}, "would touch"),
        ("vase", "out", {"table": 10}, "under the table"),
        ("table", "out", {"table": 3}, "Only 0 props fit"),
        (blend, "out", {}, "needs faces"),
        (blend, "empty", {"object": "Hidden"}, "does not show"),
        (blend, "out", {"object": "Teapot"}, "no object 'Teapot'"),
    ]:
        with pytest.raises(PanoLessError, match=cause):
            make(scene, tmp_path / output, **settings)
    assert (tmp_path / "mine/notes.txt").read_text() == "not that" and not list(tmp_path.glob("out*"))


def test_a_dataset_is_not_replaced_by_one_that_reads_its_map(tmp_path):
    world = make("mirror", tmp_path / "out") / "truth/environment.exr"
    with pytest.raises(PanoLessError, match="is an input"):
        make("mirror", tmp_path / "absent/../out", hdri=str(world))


def test_a_gpu_is_used_where_there_is_one():
    cards = [SimpleNamespace(type="CUDA", use=False), SimpleNamespace(type="CPU", use=True)]
    preferences = SimpleNamespace(
        get_device_types=lambda context: [("NONE",), ("CUDA",), ("OPTIX",)],
        get_devices_for_type=lambda kind: cards if kind == "CUDA" else [],
    )
    assert choose_device("cpu", preferences) == "CPU"
    assert choose_device("auto", preferences) == preferences.compute_device_type == "CUDA"
    assert [card.use for card in cards] == [True, False]
    cards.clear()
    assert choose_device("auto", preferences) == "CPU"
    with pytest.raises(PanoLessError, match="no GPU"):
        choose_device("gpu", preferences)


def test_the_script_starts_on_vase_without_arguments(tmp_path):
    with subprocess.Popen(SCRIPT, cwd=tmp_path, stdout=subprocess.DEVNULL) as script:
        studio.wait_for(lambda: script.poll() is not None or any(tmp_path.glob("shiny_partial/vase.unfinished-*")))
        assert script.poll() is None
        script.kill()


def test_the_script_fails_with_one_line(tmp_path):
    failed = subprocess.run([*SCRIPT, "--", "--scene", "teapot"], cwd=tmp_path, capture_output=True, text=True)
    assert failed.returncode == 1
    assert failed.stderr == "Error: teapot is neither a file nor one of the scenes cola, mirror, table, vase.\n"


@pytest.mark.skipif(bpy.app.version < (5, 0), reason="the working space is a choice since Blender 5")
def test_an_acescg_file_gives_rec709_frames_and_takes_a_rec709_result(tmp_path):
    bpy.ops.wm.set_working_color_space(working_space="ACEScg")
    colour = np.array([4.0, 0.5, 0.1])
    bpy.ops.panoless.import_result(directory=str(studio.write_result(tmp_path / "red", np.tile(colour, (8, 16, 1)))))
    studio.ball()
    dataset = make(saved(tmp_path), tmp_path / "out")
    assert studio.read_exr(dataset / "train/r_0.exr")[16, 16, :3] == pytest.approx(colour, abs=0.01)
