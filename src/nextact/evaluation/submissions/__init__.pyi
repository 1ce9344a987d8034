from .files import Submission as Submission
from .files import WrongIdsError as WrongIdsError
from .files import check_submission as check_submission
from .files import is_challenge_file as is_challenge_file
from .files import score_submission as score_submission
from .files import write_submission as write_submission
from .predicting import predict_submission as predict_submission
