"""`report.html`: one page that needs no other file."""

import base64
from dataclasses import replace
from importlib.resources import files
from itertools import compress

import cv2
import jinja2
import numpy as np

from ...formats.colour import to_bytes
from ...formats.contact_sheet import contact_sheet
from ...formats.images import encode
from ...formats.sphere import equirect_position, unit
from ...parallel import each
from ..capture.frame import Frame, well_lit
from ..capture.overlay import tiles_of
from ..model.sensor import gain, pixel_centres
from ..render import draw
from ..routes.stages import Outcome
from .result import Result

MAP_WIDTH = 1024
VIEW_SIDE = 280  # pixels, at most
VIEWS = 3


def report_page(result: Result, outcome: Outcome) -> str:
    frames = outcome.frames
    size = (MAP_WIDTH, MAP_WIDTH // 2)
    environment, visibility, clipped = (
        cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_AREA)
        for image in (result.environment, result.visibility, result.clipped)
    )
    white = max(float(np.quantile(environment[::4, ::4], 0.9)), 1e-12)
    display = 1.0 if 0.05 < white < 2 else 0.6 / white
    lit = list(compress(frames, well_lit([frame.exposure[1] for frame in frames])))
    shown = dict.fromkeys(lit[int((index + 0.4) * len(lit) / VIEWS)] for index in range(VIEWS))
    rows, columns = equirect_position(unit(np.array([frame.camera.position for frame in frames])), size[1])
    template = jinja2.Template(files(__package__).joinpath("report.html").read_text("utf-8"), autoescape=True)
    return template.render(
        report=result.report,
        environment=_inline(to_bytes(display * environment)),
        visibility=_inline(255 * visibility),
        clipped=_inline(255 * clipped),
        outlines=_inline(contact_sheet(tiles_of(frames))),
        sun=outcome.sun and np.round(equirect_position(outcome.sun.direction, size[1]), 1).tolist(),
        stops=np.log2(display),
        views=each(lambda frame: _comparison(frame, outcome, display), shown),
        cameras=zip(columns.round(1), rows.round(1), [frame.name for frame in frames], strict=True),
    )


def _comparison(frame: Frame, outcome: Outcome, display: float) -> dict[str, str]:
    scale = min(1, VIEW_SIDE / max(frame.mask.shape))
    size = max(1, round(scale * frame.camera.width)), max(1, round(scale * frame.camera.height))
    camera = frame.camera.resized(*size)
    colour, normals = draw(outcome.reflector, camera, outcome.atlas)
    photo = cv2.resize(frame.linear() * (frame.mask[..., None] / np.float32(255)), size, interpolation=cv2.INTER_AREA)
    gains = gain(replace(frame, camera=camera), pixel_centres(np.arange(size[0] * size[1]), size[0]))
    return {
        "name": frame.name,
        "photo": _inline(to_bytes(display * photo)),
        "render": _inline(to_bytes(display * colour[..., :3] * gains.reshape(photo.shape))),
        "normals": _inline(127.5 * (normals + 1) * normals.any(-1, keepdims=True)),
    }


def _inline(image: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode(image.astype(np.uint8), ".jpg")).decode()
