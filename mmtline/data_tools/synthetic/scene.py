"""One scene: a landscape, a tower's edge, and one or two tension strings."""

import cv2
import numpy as np
from numpy.random import Generator

from mmtline.data_tools.synthetic import parts
from mmtline.data_tools.synthetic.pen import Pen, create_rectangle
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation

_FITTINGS = ("counterweight", "adjusting_plate", "stay_wire_double_plate", "strain_clamp", "grading_ring")
CATEGORIES = dict.fromkeys(_FITTINGS, "fitting") | dict.fromkeys((parts.PLAIN, parts.PINNED, parts.PIN_LOST), "bolt")
LOST_PIN_RATIO = 594 / (594 + 6621)  # the detection paper's Table 3


def draw_scene(rng: Generator, size_wh: tuple[int, int]) -> tuple[np.ndarray, PhotoAnnotation]:
    """Draw one random scene.

    Args:
        rng: Determines the whole scene.
        size_wh: The image's width and height in pixels.

    Returns:
        The (H, W, 3) BGR image, and its annotation with an empty `file_name`.
    """
    width, height = size_wh
    canvas = _draw_landscape(rng, size_wh)
    steel_color = rng.uniform(115, 185) * rng.uniform(0.95, 1.05, 3)
    is_close_up = rng.random() < 0.3
    unit = width / (rng.uniform(38, 55) if is_close_up else rng.uniform(72, 105))
    pen = Pen(canvas, steel_color, unit=unit)
    width_units, height_units = width / unit, height / unit

    anchors = (
        [height_units * rng.uniform(0.4, 0.6)]
        if is_close_up
        else [height_units * rng.uniform(0.22, 0.3), height_units * rng.uniform(0.7, 0.78)]
    )
    edge = width_units * rng.uniform(0.12, 0.2)
    _draw_tower(pen, rng, edge, height_units, anchors)
    slope = rng.uniform(-0.12, 0.12)
    for y in anchors:
        _draw_tension_string(
            pen.move_to(edge + 1.5, y, rotation=slope + rng.uniform(-0.03, 0.03)), rng, width_units - edge
        )

    unclipped_boxes = np.array([box for _, box in pen.labels])
    pixels = _apply_camera_effects(canvas, rng)
    if rng.random() < 0.5:
        pixels = cv2.flip(pixels, 1)
        unclipped_boxes = unclipped_boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
    boxes = box_ops.clip_boxes(unclipped_boxes, size_wh)
    visible_fractions = box_ops.compute_areas(boxes) / box_ops.compute_areas(unclipped_boxes)
    kept_indices = np.flatnonzero((box_ops.compute_sizes(boxes) >= 2).all(1))
    names = [pen.labels[index][0] for index in kept_indices]
    # A bolt on the frame's edge may have its pin outside the image.
    crowd = visible_fractions[kept_indices] < [0.99 if CATEGORIES[name] == "bolt" else 0.5 for name in names]
    return pixels, PhotoAnnotation("", size_wh, boxes[kept_indices], names, crowd)


def _create_noise(rng: Generator, size_wh: tuple[int, int], cell_counts: tuple[int, ...]) -> np.ndarray:
    layers = (
        cv2.resize(rng.standard_normal((n, n * 3 // 2), np.float32), size_wh, None, 0, 0, cv2.INTER_CUBIC)
        for n in cell_counts
    )
    return np.sum(list(layers), 0) / np.float32(len(cell_counts) ** 0.5)


def _draw_landscape(rng: Generator, size_wh: tuple[int, int]) -> np.ndarray:
    reduced_wh = (size_wh[0] // 4, size_wh[1] // 4)  # the background is out of focus
    depth = np.linspace(0, 1, reduced_wh[1])[:, None, None]
    sky = np.array([(235, 225, 220), (235, 200, 160), (205, 200, 200)][rng.integers(3)]) * (0.92 + 0.1 * depth)
    sky = sky + 6 * _create_noise(rng, reduced_wh, (3, 7))[..., None]
    field_weight = 1 / (1 + np.exp(-4 * (_create_noise(rng, reduced_wh, (3, 8))[..., None] - rng.uniform(-0.3, 1))))
    ground = (
        rng.uniform((40, 85, 55), (70, 120, 90)) * (1 - field_weight)
        + rng.uniform((85, 115, 125), (115, 140, 160)) * field_weight
    )
    ground *= 1 + 0.25 * _create_noise(rng, reduced_wh, (12, 40, 90, 180))[..., None]
    haze = rng.uniform(0, 0.6) * (1 - depth)
    horizon = rng.uniform(-0.4, 0.9) + 0.04 * _create_noise(rng, reduced_wh, (3, 9))[..., None]
    is_sky = np.maximum(1 / (1 + np.exp(((depth - horizon) * 120).clip(-30, 30))), haze)
    return cv2.resize((sky * is_sky + ground * (1 - is_sky)).clip(0, 255).astype(np.uint8), size_wh)


def _draw_beam(pen: Pen, start: tuple[float, float], end: tuple[float, float], width: float, brightness: float) -> None:
    delta_x, delta_y = np.subtract(end, start)
    pen = pen.move_to(*start, rotation=np.arctan2(delta_y, delta_x))
    length = np.hypot(delta_x, delta_y)
    pen.fill_polygon(create_rectangle(0, -width / 2, length, width / 2), brightness)
    pen.fill_polygon(create_rectangle(0, width * 0.2, length, width / 2), brightness * 0.7)


def _draw_tower(pen: Pen, rng: Generator, edge: float, height_units: float, anchors: list[float]) -> None:
    for _ in range(8):  # the far side, and other conductors
        _draw_beam(
            pen,
            (-2, rng.uniform(0, height_units)),
            (edge * rng.uniform(0.6, 1), rng.uniform(0, height_units)),
            0.7,
            0.65,
        )
    for y in rng.uniform(0, height_units, rng.integers(1, 4)):
        pen.draw_rod([(edge, y), (200, y + rng.uniform(-40, 40))], 0.12, 0.6)
    joints = np.linspace(0.1 * height_units, 0.9 * height_units, max(int(height_units / 14), 2)) + rng.uniform(-1, 1)
    for y in [*joints, *anchors]:
        for rise in (-1, 1):
            _draw_beam(pen, (edge - 1, y), (-3, y + rise * rng.uniform(4, 12)), 1.4, rng.uniform(0.75, 1.1))
    _draw_beam(pen, (edge, -2), (edge, height_units + 2), 2.6, 1.0)
    for y in joints:
        pen.fill_polygon(
            [(edge + 0.6, y - 3.6), (edge + 0.6, y + 3.6), (edge - 5, y + 3), (edge - 5.6, y - 3)],
            rng.uniform(0.8, 1.1),
        )
        for x, dy in [(x, dy) for x in (-0.6, -3.6) for dy in (-2.1, 0, 2.1) if rng.random() < 0.85]:
            bolt = pen.move_to(
                edge + x + rng.uniform(-0.3, 0.3), y + dy, rotation=rng.uniform(0, 6.3), scale=rng.uniform(0.85, 1.15)
            )
            parts.draw_plain_bolt(_apply_rust(bolt, rng), rng)


def _draw_tension_string(pen: Pen, rng: Generator, length: float) -> None:
    """Draw fittings from the tower outwards, then their bolts, so that nothing occludes a pin."""
    insulator_length = max(length - 58, 6) * rng.uniform(0.7, 1.1)
    pen.draw_rod([(22 + insulator_length, 0), (250, rng.uniform(0, 12))], 0.4, 0.8)
    parts.draw_link(pen.move_to(-0.8, 0), 3.6)
    parts.draw_link(pen.move_to(7, 0), 3.6)
    parts.draw_link(pen.move_to(17.6 + insulator_length, 0), 5)
    parts.draw_insulator(pen.move_to(17.6, 0), rng, insulator_length)
    if rng.random() < 0.9:
        parts.draw_grading_ring(
            pen.move_to(18 + insulator_length, 0),
            rng,
            min(rng.uniform(0.135, 0.24) * pen.canvas.shape[1] / pen.unit, 13),
        )
    pivots = []
    for x, draw_fitting in (
        (2.6, parts.draw_adjusting_plate),
        (10, parts.draw_double_plate),
        (22.4 + insulator_length, parts.draw_strain_clamp),
    ):
        pivots += [(x + along, across) for along, across in draw_fitting(pen.move_to(x, 0), rng)]
    for index in range(rng.integers(1, 4)):
        parts.draw_counterweight(pen.move_to(37 + insulator_length + 8 * index, 0.3), rng)
    for x, y in pivots:
        bolt = pen.move_to(x, y, rotation=rng.uniform(0, 6.3), scale=rng.uniform(1.05, 1.35))
        parts.draw_pivot_bolt(_apply_rust(bolt, rng), rng, has_pin=rng.random() >= LOST_PIN_RATIO)


def _apply_rust(pen: Pen, rng: Generator) -> Pen:
    rust = rng.beta(0.6, 3)
    return pen.with_color(pen.color * rng.uniform(0.8, 1.15) * (1 - rust) + np.array([50, 80, 130]) * rust)


def _apply_camera_effects(canvas: np.ndarray, rng: Generator) -> np.ndarray:
    """Apply uneven illumination, lens blur and sensor noise."""
    height, width = canvas.shape[:2]
    gain = rng.uniform(0.75, 1.15) * (1 + 0.09 * _create_noise(rng, (width // 4, height // 4), (4, 30, 150)))
    gain = cv2.resize(gain, (width, height)) + rng.standard_normal((height, width), np.float32) * rng.uniform(
        0.01, 0.035
    )
    blurred = cv2.GaussianBlur(canvas, (0, 0), rng.uniform(0.5, 1.2))
    return cv2.multiply(blurred, cv2.merge([gain] * 3), dtype=cv2.CV_8U)
