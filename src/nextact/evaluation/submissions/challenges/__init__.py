"""Each challenge's file format and scores, by the name of its dataset."""

from nextact.evaluation.submissions.challenge import Challenge
from nextact.evaluation.submissions.challenges.ego4d import Ego4DChallenge
from nextact.evaluation.submissions.challenges.epic import EK55Challenge, EK100Challenge

CHALLENGES: dict[str, type[Challenge]] = {
    "ek55": EK55Challenge,
    "ek100": EK100Challenge,
    "ego4d": Ego4DChallenge,
}
