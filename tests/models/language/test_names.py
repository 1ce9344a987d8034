import numpy as np
import pytest

from nextact.models.language.names import embed_names
from nextact.models.language.text import as_words


@pytest.mark.parametrize("name", ["cut_tomato", "CutTomato", " cut:  tomato.", "CUT\nTOMATO"])
def test_labels_are_read_as_words(name):
    assert as_words(name) == "cut tomato"


@pytest.mark.parametrize("kind", ["bert", "t5"])
def test_each_name_has_a_unit_vector_of_its_own(tiny, kind):
    names = ["cut", "", "fetch the screws", "玉ねぎを切る", "tuc", "long " * 900]
    vectors = embed_names(names, tiny(kind))
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert embed_names(names[2:3], tiny(kind))[0] == pytest.approx(vectors[2], abs=1e-5)
    assert embed_names([], tiny(kind)).shape == (0, vectors.shape[1])


@pytest.mark.network
def test_the_real_encoder_puts_like_meanings_together():
    chop, slice_, rinse, wash = embed_names(["chop_onion", "slice garlic", "rinse mug", "wash cup"])
    assert min(chop @ slice_, rinse @ wash) > max(chop @ wash, rinse @ slice_) + 0.1
