"""The whole job as an artist does it: a chrome vase filmed on a table, and one press of Reconstruct Environment."""

import shutil
import sys
from pathlib import Path

from panoless.formats import dataset, result
from panoless.formats.colour import to_bytes
from panoless.formats.errors import PanoLessError
from panoless.formats.folders import staged_folder
from panoless.formats.images import read_exr
from panoless.tools import in_blender
from PIL import Image, ImageDraw

TILE = (768, 384)  # pixels of each map in the picture
FRAMES = 4  # square ones fit above two maps


def run_demo(folder: Path) -> None:
    in_blender.run(Path(__file__).with_name("demo_scene.py"), folder)
    recovered = next(folder.rglob(result.REPORT_PAGE)).parent
    for name in (result.ENVIRONMENT, result.VISIBILITY):
        shutil.copy(recovered / name, folder)
    draw_comparison(recovered, folder / "capture").save(folder / "recovered_and_true.png")


def draw_comparison(recovered: Path, capture: Path) -> Image.Image:
    maps = {
        "Recovered": recovered / result.ENVIRONMENT,
        "True": capture / dataset.TRUE_ENVIRONMENT,
        "Recovered visibility": recovered / result.VISIBILITY,
        "True visibility": capture / dataset.TRUE_VISIBILITY,
    }
    sheet = Image.new("RGB", (2 * TILE[0], 3 * TILE[1]))
    frames = sorted((capture / dataset.IMAGES).glob(f"*{dataset.COLOUR}"))
    for index in range(FRAMES):
        frame = Image.open(frames[index * (len(frames) - 1) // (FRAMES - 1)])
        sheet.paste(frame.resize((TILE[1], TILE[1]), Image.Resampling.LANCZOS), (index * TILE[1], 0))
    for index, (title, path) in enumerate(maps.items()):
        tile = Image.fromarray(to_bytes(read_exr(path)[..., :3])).resize(TILE, Image.Resampling.LANCZOS)
        ImageDraw.Draw(tile).text((12, 8), title, "white", font_size=22, stroke_width=2, stroke_fill="black")
        sheet.paste(tile, (index % 2 * TILE[0], (1 + index // 2) * TILE[1]))
    return sheet


if __name__ == "__main__":
    output = Path(sys.argv[1])
    try:
        with staged_folder(output, "demo") as scratch:
            run_demo(scratch)
    except PanoLessError as error:
        sys.exit(str(error))
    print(f"\nLook at {output / 'recovered_and_true.png'} and {output / 'lit.png'}, or open {output / 'demo.blend'}.")
    print(f"The report is {next(output.rglob(result.REPORT_PAGE))}.")
