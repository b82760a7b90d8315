"""SAM 2.1: the things that boxes in a picture may mean."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ..formats.errors import PanoLessError
from ..formats.sphere import unit
from ..formats.triton import without_triton
from .outlines import UNSURE, largest_component

MODEL = "facebook/sam2.1-hiera-tiny"
SIDE = 384  # pixels that the model sees: a tenth of the time of its usual 1024, and outlines are refined later anyway
MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # as it was trained
SURE = 2.0  # logits
GENEROSITY = 0.75  # logits; a mirror's rim looks like what is behind it, so the model tends to leave it out
SAME = 0.8  # overlap at which two answers mean one thing
LEAST_HOLE = 0.01  # of the mask's area; smaller holes are reflections


@dataclass(frozen=True, eq=False)
class Candidate:
    logits: np.ndarray  # (SIDE / 4, SIDE / 4), over the whole picture
    region: np.ndarray  # the same, bool: the largest component, without false holes
    confidence: float  # 0 to 1
    descriptor: np.ndarray  # unit length; the region's mean feature, by which it is recognised in other pictures

    @property
    def box(self) -> np.ndarray:
        """Left, top, right and bottom, as shares of the picture."""
        left, top, width, height = cv2.boundingRect(self.region.view(np.uint8))
        return np.array([left, top, left + width, top + height]) / len(self.region)

    def mask(self, width: int, height: int) -> np.ndarray:
        """Rough, in 8 bits: white where the model is sure of the object, and light grey where it is not."""
        logits = cv2.resize(self.logits + GENEROSITY, (width, height), interpolation=cv2.INTER_CUBIC)
        return _tidied(logits) * np.where(logits > SURE, np.uint8(255), np.uint8(255 * UNSURE))


class Segmenter:
    """Shown one picture at a time, which is the slow part, and then asked about it."""

    def __init__(self, device: str) -> None:
        """`device` is 'auto', 'cpu' or 'cuda'."""
        import torch

        self._device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
        if device not in ("auto", self._device):
            raise PanoLessError("Cannot use CUDA: torch finds no CUDA device.")
        self._model = _load().to(self._device)
        self._embeddings: list[torch.Tensor] = []

    def show(self, picture: np.ndarray) -> None:
        """(H, W, 3), 8-bit sRGB."""
        import torch

        shrinking = max(picture.shape) > SIDE
        pixels = cv2.resize(picture, (SIDE, SIDE), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
        batch = torch.from_numpy((pixels / np.float32(255) - MEAN) / DEVIATION).permute(2, 0, 1)[None]
        self._embeddings = self._model.get_image_embeddings(batch.to(self._device))

    def ask(self, boxes: np.ndarray) -> list[Candidate]:
        """Up to three candidates for each of (N, 4) boxes, in shares of the picture."""
        import torch

        prompts = torch.tensor(SIDE * boxes[None].clip(0, 1), dtype=torch.float32, device=self._device)
        with torch.inference_mode():
            answer = self._model(image_embeddings=self._embeddings, input_boxes=prompts, multimask_output=True)
        logits = np.concatenate([_merged(rivals) for rivals in answer.pred_masks[0].cpu().numpy()])
        scores = answer.iou_scores.flatten().cpu().numpy()
        features = self._embeddings[-1][0].cpu().numpy()
        return [_candidate(*pair, features) for pair in zip(logits, scores, strict=True) if pair[0].max() > SURE]


def overlap(one: np.ndarray, other: np.ndarray) -> float:
    """Of two masks: intersection over union."""
    return int(np.count_nonzero(one & other)) / max(int(np.count_nonzero(one | other)), 1)


def _load() -> Any:
    """From the cache if it is there, so that a run with no network does not wait for the hub."""
    with without_triton():
        from transformers import Sam2Config, Sam2Model, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()

    def load(is_cached: bool) -> Any:
        config: Any = Sam2Config.from_pretrained(MODEL, local_files_only=is_cached)
        config.prompt_encoder_config.image_size = SIDE
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
        return Sam2Model.from_pretrained(MODEL, config=config, local_files_only=is_cached).eval()

    with suppress(OSError):
        return load(is_cached=True)
    try:
        return load(is_cached=False)
    except OSError as error:
        raise PanoLessError(f"Cannot load {MODEL} (150 MB); the first run must reach huggingface.co.") from error


def _merged(rivals: np.ndarray) -> np.ndarray:
    """Each of one box's masks, merged with the others that overlap it by `SAME`."""
    same = np.array([[overlap(one > 0, other > 0) > SAME for other in rivals] for one in rivals])
    return np.array([rivals[row].max(0) for row in same | np.eye(len(rivals), dtype=bool)])


def _candidate(logits: np.ndarray, score: float, features: np.ndarray) -> Candidate:
    """The model's own score, lowered where the outline moves with the threshold or the mask falls apart."""
    region = _tidied(logits)
    stability = np.count_nonzero(region & _tidied(logits - SURE / 2)) / np.count_nonzero(region | (logits > -SURE / 2))
    weights = cv2.resize(region.astype(np.float32), features.shape[1:], interpolation=cv2.INTER_AREA)
    descriptor = np.tensordot(features - features.mean((1, 2), keepdims=True), weights)
    return Candidate(logits, region, float(score * stability), unit(descriptor))


def _tidied(logits: np.ndarray) -> np.ndarray:
    """The largest component. Only large holes that the model is sure of stay open, as in a handle."""
    region = largest_component(logits > 0)
    _, labels = cv2.connectedComponents(np.pad(~region, 1, constant_values=True).view(np.uint8), connectivity=4)
    outside = int(labels[0, 0])
    gaps = labels[1:-1, 1:-1].astype(np.int32)
    stays_open = np.bincount(gaps[logits < -2 * SURE], minlength=gaps.max() + 2) > LEAST_HOLE * region.sum()
    stays_open[outside] = True
    return region | ~stays_open[gaps]
