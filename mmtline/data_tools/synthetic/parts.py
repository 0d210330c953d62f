"""The parts of a tension string. Each lies along its pen's x axis, in units of about one nut's width."""

import numpy as np
from numpy.random import Generator

from mmtline.data_tools.synthetic.pen import Pen, create_ellipse, create_rectangle

PLAIN, PINNED, PIN_LOST = "bolt_plain", "bolt_pinned", "bolt_pin_lost"

Pivots = list[tuple[float, float]]
"""The local positions of a fitting's bolts that need a pin."""


def _draw_nut_and_shank(pen: Pen, length: float) -> None:
    pen.fill_polygon(create_ellipse(-0.5, 0, 0.2, 0.62), 0.8)
    pen.fill_polygon(create_rectangle(-0.1, -0.26, length, 0.26), 0.9)
    for x in np.arange(0.05, length - 0.02, 0.13):
        pen.fill_polygon(create_rectangle(x, -0.26, x + 0.02, 0.26), 0.72)
    for top, bottom, brightness in ((-0.5, -0.22, 1.2), (-0.22, 0.22, 1.0), (0.22, 0.5, 0.7)):
        pen.fill_polygon(create_rectangle(-0.5, top, -0.02, bottom), brightness)


def draw_pivot_bolt(pen: Pen, rng: Generator, *, has_pin: bool) -> None:
    """Draw and label a bolt that needs a pin. `has_pin` changes neither the random draws nor the box."""
    length, leg_spread, tilt, pin_brightness = rng.uniform((0.6, 0.05, -0.25, 0.95), (0.8, 0.28, 0.25, 1.4))
    with pen.record_label(PINNED if has_pin else PIN_LOST):
        _draw_nut_and_shank(pen, length)
        pen.fill_polygon(create_ellipse(length - 0.28, 0, 0.09), 0.3)
    if has_pin:
        pin_pen = pen.move_to(length - 0.28, 0, rotation=tilt + np.pi * (pin_brightness > 1.17))
        pin_pen.draw_rod(create_ellipse(0, -0.47, 0.12, vertex_count=12), 0.08, pin_brightness, closed=True)
        for side in (-1, 1):
            pin_pen.draw_rod([(0.03 * side, -0.36), (0.03 * side, 0.3), (leg_spread * side, 0.6)], 0.08, pin_brightness)


def draw_plain_bolt(pen: Pen, rng: Generator) -> None:
    """Draw and label a tower bolt, from the side or from above."""
    with pen.record_label(PLAIN):
        if rng.random() < 0.35:
            _draw_nut_and_shank(pen, rng.uniform(0.25, 0.7))
        else:
            aspect_ratio = rng.uniform(0.7, 1)
            pen.fill_polygon(create_ellipse(0.08, 0.08, 0.6, 0.6 * aspect_ratio, vertex_count=6), 0.6)
            pen.fill_polygon(create_ellipse(0, 0, 0.6, 0.6 * aspect_ratio, vertex_count=6), 1.12)
            pen.fill_polygon(create_ellipse(-0.06, -0.06, 0.27, 0.27 * aspect_ratio), rng.uniform(0.75, 1.3))


def draw_link(pen: Pen, length: float) -> None:
    """Draw an unlabelled chain link."""
    pen.draw_rod(create_ellipse(length / 2, 0, length / 2, 0.6), 0.36, closed=True)


def draw_adjusting_plate(pen: Pen, rng: Generator) -> Pivots:
    """Draw and label a fan-shaped plate, and return its pivots."""
    half_width = rng.uniform(1.5, 2.3)
    arc = [(4.6 + 0.7 * np.cos(angle), half_width * np.sin(angle)) for angle in np.linspace(-1.5, 1.5, 9)]
    with pen.record_label("adjusting_plate"):
        pen.fill_polygon([(-0.6, -0.7), *arc, (-0.6, 0.7)], rng.uniform(0.8, 1.05))
    for y in (-0.72, -0.4, 0.4, 0.72):
        pen.fill_polygon(create_ellipse(4.5 - abs(y) * 0.6, y * half_width, 0.2), 0.3)
    return [(0, 0), (4.6, 0)]


def draw_double_plate(pen: Pen, rng: Generator) -> Pivots:
    """Draw and label a triangular yoke plate, and return its pivots."""
    half_width = rng.uniform(2.6, 4)
    with pen.record_label("stay_wire_double_plate"):
        corners = [(-0.8, -0.8), (6, -half_width), (7.6, -half_width), (7.6, half_width), (6, half_width), (-0.8, 0.8)]
        pen.fill_polygon(np.add(corners, (0.25, 0.35)), 0.6)
        pen.fill_polygon(corners, rng.uniform(0.85, 1.1))
    pen.fill_polygon(create_ellipse(4.2, 0, 0.45), 0.35)
    return [(0.3, 0), (6.6, 1 - half_width), (6.6, half_width - 1), (6.6, 0)]


def draw_insulator(pen: Pen, rng: Generator, length: float) -> None:
    """Draw a string of discs. It gets no label, since the detection paper has no such class."""
    pen.draw_rod([(0, 0), (length, 0)], 0.9, 0.7)
    disc_pen = pen.with_color([(190, 200, 150), (70, 80, 125), (215, 215, 210)][rng.integers(3)])
    radius = rng.uniform(1.8, 2.6)
    for x in np.arange(1, length - 0.6, 1.5):
        disc_pen.fill_polygon(create_ellipse(x, 0, 0.6, radius), 0.8)
        disc_pen.fill_polygon(create_ellipse(x - 0.15, 0, 0.36, radius * 0.92), 1.1)


def draw_grading_ring(pen: Pen, rng: Generator, radius: float) -> None:
    """Draw and label a ring with its two struts."""
    width = radius * rng.uniform(0.3, 0.6)
    with pen.record_label("grading_ring"):
        for side in (-1, 1):
            pen.draw_rod([(0, 0), (-width * 0.7, side * radius)], 0.3, 0.9)
        pen.draw_rod(
            create_ellipse(-width * 0.7, 0, width, radius, vertex_count=48), rng.uniform(0.6, 0.9), 1.15, closed=True
        )


def draw_strain_clamp(pen: Pen, rng: Generator) -> Pivots:
    """Draw and label a clamp with its jumper, and return its pivot."""
    length, offset_y = rng.uniform(7, 10), rng.uniform(2.5, 4.5)
    pen.draw_rod([(length * 0.7, offset_y), (length * 0.6, offset_y + 8), (-length, offset_y + 60)], 0.3, 0.7)
    with pen.record_label("strain_clamp"):
        pen.draw_rod([(length * 0.45, 0), (length * 0.7, offset_y)], 0.95, 0.95)
        pen.draw_rod([(1, 0), (length, 0)], 1.15, 1.1)
        pen.fill_polygon(create_ellipse(0.4, 0, 1.3, 0.85), 0.9)
    return [(0, 0)]


def draw_counterweight(pen: Pen, rng: Generator) -> None:
    """Draw and label a vibration damper."""
    half_width, offset_y = rng.uniform(2.2, 3.2), rng.uniform(1.1, 1.6)
    with pen.record_label("counterweight"):
        pen.draw_rod([(0, 0), (0, offset_y)], 0.5)
        pen.draw_rod([(-half_width, offset_y), (half_width, offset_y)], 0.18, 0.7)
        for side in (-1, 1):
            pen.draw_rod([(side * half_width * 0.62, offset_y), (side * half_width, offset_y + 0.1)], 0.95, 0.8)
