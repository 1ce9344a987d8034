"""Drawn scenes of work at a bench, whose step is known at every moment."""

import cv2
import numpy as np

WIDTH, HEIGHT, FPS = 640, 480, 12
SKIN, STEEL, SHIRT = (215, 160, 130), (235, 235, 240), (40, 60, 120)


def bench():
    """A textured surface with things on it, three pictures wide."""
    rng = np.random.default_rng(0)
    grain = cv2.resize(rng.normal(0, 12, (90, 280, 1)), (2240, 720), interpolation=cv2.INTER_CUBIC)
    world = np.clip(grain[..., None] + (120, 100, 80), 0, 255).astype(np.uint8)
    for _ in range(70):
        corner, size = rng.integers(0, (2240, 720)), rng.integers(20, 90, 2)
        cv2.rectangle(world, corner, corner + size, rng.integers(20, 180, 3).tolist(), -1)
    return world


def part(picture, place, step, colour=STEEL):
    """A nut or a screw, of one colour and about a fortieth of the picture wide."""
    x, y = map(round, place)
    if step:
        cv2.circle(picture, (x, y), 6, colour, 3, cv2.LINE_AA)
    else:
        cv2.line(picture, (x - 8, y), (x + 8, y), colour, 4, cv2.LINE_AA)
        cv2.line(picture, (x - 8, y - 5), (x - 8, y + 5), colour, 3, cv2.LINE_AA)


def take(told_by, seed, seconds=24, sway=0.0, colour=STEEL):
    """The pictures of one take, and the step, 0 or 1, in each.

    The step is `told_by` the part in a "hand", the part on the "bench" while someone moves beside
    it, the "place" that a worn camera faces, or the "direction" in which a hand circles.
    """
    rng, world = np.random.default_rng(seed), bench()
    times = np.arange(seconds * FPS) / FPS
    steps = (np.cumsum(rng.uniform(3, 5, seconds)).searchsorted(times) + seed) % 2
    phases, angle, facing, pictures = rng.uniform(0, 7, 7), 0.0, float(steps[0]), []
    for time, step in zip(times, steps, strict=True):
        waves = np.sin(time * np.array([2.1, 2.9, 1.7, 1.3, 1.9, 0.31, 0.23]) + phases)
        facing += np.clip(step - facing, -0.12, 0.12)
        left = 200 + (500 * facing if told_by == "place" else 0)
        scene = world[:, round(left) - 120 : round(left) + WIDTH + 120].copy()
        hand = np.array([440, 360]) + waves[3:5] * (45, 30) + waves[5:] * (70, 40)
        if told_by == "direction":
            angle += (4 if step else -4) / FPS
            hand = np.array([440, 360]) + 70 * np.array([np.cos(angle), np.sin(angle)])
        if told_by == "bench":
            body = (round(hand[0] - 170), round(hand[1]))
            cv2.ellipse(scene, body, (70, 110), 0, 0, 360, SHIRT, -1, cv2.LINE_AA)
            part(scene, (680, 220), step, colour)
        else:
            cv2.circle(scene, hand.round().astype(int), 32, SKIN, -1, cv2.LINE_AA)
            part(scene, hand, step if told_by == "hand" else 0, colour)
        camera = cv2.getRotationMatrix2D((440, 360), 2 * sway * waves[2], 1)
        camera[:, 2] += 14 * sway * waves[:2] - 120
        picture = cv2.warpAffine(scene, camera, (WIDTH, HEIGHT))
        grain = rng.integers(0, 5, (HEIGHT, WIDTH), np.uint8)
        pictures.append(cv2.add(picture, cv2.merge([grain] * 3)))
    return pictures, steps
