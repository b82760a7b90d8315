"""Small clips whose content and tags are known."""

import av
import numpy as np

# As ITU-T H.273 numbers them.
BT709, BT601, BT2020 = 1, 6, 9
SRGB, PQ, HLG = 13, 16, 18
LIMITED, FULL = 1, 2

LOSSLESS = {"crf": "0", "preset": "ultrafast"}
REORDERED = {"crf": "10", "x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}


def write_clip(path, pictures, options=LOSSLESS, codec="libx264", pixels="yuv420p", matrix=None, **tags):
    """`pictures` are frames, or 8-bit RGB arrays. `matrix` is the display matrix; `tags` are the codec's attributes."""
    frames = [av.VideoFrame.from_ndarray(one, "rgb24") if isinstance(one, np.ndarray) else one for one in pictures]
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 30, options, width=frames[0].width, height=frames[0].height)
        stream.set_display_matrix(matrix)
        for name, value in (tags | {"pix_fmt": pixels}).items():
            setattr(stream.codec_context, name, value)
        for number, frame in enumerate(frames):
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def greys(count, step, shape=(96, 128)):
    """Each `step` codes brighter than the last."""
    return [np.full((*shape, 3), step * number, np.uint8) for number in range(count)]


def speckles(count, shape=(96, 128)):
    """A pattern that slides by a pixel a frame."""
    pattern = np.random.default_rng(0).integers(40, 215, (shape[0] // 4, shape[1] // 4, 1), np.uint8)
    return [np.roll(pattern.repeat(4, 0).repeat(4, 1).repeat(3, 2), number, 1) for number in range(count)]
