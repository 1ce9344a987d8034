from .base import SemiMarkovBase as SemiMarkovBase
from .durations.timing import TimingModel as TimingModel
from .events import EventTable as EventTable
from .label_sample import LabelSample as LabelSample
from .recognition.held_out import HeldOut as HeldOut
from .recognition.recogniser import fit_recognisers as fit_recognisers
from .transitions.base import PairTable as PairTable
from .transitions.base import TransitionModel as TransitionModel
