"""Scores of steps in free text, from sacreBLEU and NLTK. Nothing is downloaded."""

from collections.abc import Sequence

import numpy as np

from nextact.errors import MissingExtraError, needs_extra
from nextact.metrics.checks import check_same_rows, mean
from nextact.utils.arrays import Floats


def corpus_bleu(references: Sequence[str], predicted: Sequence[str], order: int = 4) -> float:
    """sacreBLEU's BLEU, pooled over all sentences, in lower case, from 0 to 1.

    Args:
        references: The true sentences.
        predicted: One predicted sentence for each.
        order: The longest n-grams that count: 1 for BLEU-1.
    """
    with needs_extra("language", "BLEU"):
        from sacrebleu.metrics.bleu import BLEU

    check_same_rows(references=references, predicted=predicted)
    if not len(references):
        return float("nan")
    scorer = BLEU(lowercase=True, max_ngram_order=order, force=True)
    return min(float(scorer.corpus_score(list(predicted), [list(references)]).score) / 100, 1.0)


def meteor_scores(
    references: Sequence[str], predicted: Sequence[str], *, synonyms: bool = True
) -> Floats:
    """Each sentence's METEOR, as NLTK computes it.

    Args:
        references: The true sentences.
        predicted: One predicted sentence for each.
        synonyms: Also match synonyms. Without them no WordNet is needed, and the score is often
            lower.

    Raises:
        MissingExtraError: NLTK is not installed, or `synonyms` finds no WordNet.
    """
    with needs_extra("language", "METEOR"):
        from nltk.corpus import wordnet
        from nltk.tokenize import wordpunct_tokenize as words
        from nltk.translate.meteor_score import single_meteor_score

    check_same_rows(references=references, predicted=predicted)
    if synonyms and not has_wordnet():
        raise MissingExtraError(
            "METEOR needs WordNet for its synonyms. Run: python -m nltk.downloader wordnet. "
            "Or pass synonyms=False to match words and stems alone."
        )
    synonym_source = wordnet if synonyms else _NoSynonyms()
    pairs = zip(references, predicted, strict=True)
    return np.array(
        [single_meteor_score(words(a), words(b), wordnet=synonym_source) for a, b in pairs]
    )


def mean_meteor(
    references: Sequence[str], predicted: Sequence[str], *, synonyms: bool = True
) -> float:
    """`meteor_scores`, averaged over sentences.

    Args:
        references: The true sentences.
        predicted: One predicted sentence for each.
        synonyms: Also match synonyms. Without them no WordNet is needed, and the score is often
            lower.

    Raises:
        MissingExtraError: NLTK is not installed, or `synonyms` finds no WordNet.
    """
    return mean(meteor_scores(references, predicted, synonyms=synonyms))


def has_wordnet() -> bool:
    """Whether METEOR can use synonyms on this machine."""
    with needs_extra("language", "METEOR"):
        from nltk.corpus import wordnet

    try:
        wordnet.ensure_loaded()
    except LookupError:
        return False
    return True


class _NoSynonyms:
    def synsets(self, word: str) -> list[object]:
        return []
