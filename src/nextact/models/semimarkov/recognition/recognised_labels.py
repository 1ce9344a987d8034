"""Labels that may be wrong, as evidence for the particle filter."""

import math

import numpy as np

from nextact.models.semimarkov.recognition.moments import UPDATE_INTERVAL, labels_of_rows
from nextact.models.semimarkov.recognition.particle_filter import ParticleFilter, Particles
from nextact.models.semimarkov.transitions.base import MEMORY
from nextact.timeline import Past, Schema

# A recogniser's mistakes last, so its labels count as one observation in so many usual actions.
CORRELATION_TIME = 0.5


def particles_of_recognised(past: Past, schema: Schema, filter: ParticleFilter) -> Particles:
    """Each recognised label is right with the stated accuracy, and otherwise says nothing."""
    assert past.segments is not None
    idle = len(schema.actions)
    segments = past.segments.recent(MEMORY)
    actions = schema.encode(segments.actions.tolist())
    usual, odds = schema.usual_seconds, past.label_accuracy / (1 - past.label_accuracy)
    updates = min(math.ceil(past.now / (UPDATE_INTERVAL * usual)) + 1, 20 * MEMORY)
    times = np.linspace(0, past.now, updates + 1)[1:]
    tempering = min(times[0] / (CORRELATION_TIME * usual), 1)
    particles = filter.initial()
    for time, label in zip(times, labels_of_rows(segments, actions, times, idle), strict=True):
        evidence = np.zeros(idle + 1)
        if label >= 0:
            evidence[label] = math.log1p(odds / filter.prior[label])
        evidence *= 1 if time == past.now else tempering
        particles = filter.advance(particles, time, evidence)
    return particles
