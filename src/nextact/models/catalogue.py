"""Every model by name, and how one is made, fitted or loaded."""

from __future__ import annotations

import copy
import inspect
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from nextact.errors import InputError, NextactError, needs_extra, unknown
from nextact.files import PathLike
from nextact.models.contract import Model
from nextact.tasks import Task
from nextact.timeline import Dataset

if TYPE_CHECKING:
    from nextact.models.semimarkov.model import SemiMarkov


class Listing(NamedTuple):
    """Where a model lives under `nextact.models`, and the extra that it needs."""

    module: str
    class_name: str
    extra: str | None = None


DEFAULT_MODEL = "semimarkov"

# Listing a model enrols it in the contract tests.
MODELS = {
    "semimarkov": Listing("semimarkov.model", "SemiMarkov"),
    "prior": Listing("baselines.prior", "Prior"),
    "persistence": Listing("baselines.persistence", "Persistence"),
    "markov": Listing("baselines.markov", "Markov"),
    "mahmud": Listing("neural.methods.mahmud", "Mahmud", "torch"),
    "hyperbolic": Listing("neural.methods.hyperbolic", "Hyperbolic", "torch"),
    "vondrick": Listing("neural.methods.vondrick", "Vondrick", "torch"),
    "avt": Listing("neural.methods.avt", "AVT", "torch"),
    "dcr": Listing("neural.methods.dcr", "DCR", "torch"),
    "lstr": Listing("neural.methods.lstr", "LSTR", "torch"),
    "time-conditioned": Listing("neural.methods.time_conditioned", "TimeConditioned", "torch"),
    "red": Listing("neural.methods.red", "RED", "torch"),
    "rulstm": Listing("neural.methods.rulstm", "RULSTM", "torch"),
    "testra": Listing("neural.methods.testra", "TeSTra", "torch"),
    "afft": Listing("neural.methods.afft", "AFFT", "torch"),
    "tempagg": Listing("neural.methods.tempagg", "TempAgg", "torch"),
    "multihead": Listing("neural.methods.multihead", "MultiHead", "torch"),
    "segment-rnn": Listing("neural.methods.segment_rnn", "SegmentRNN", "torch"),
    "segment-cnn": Listing("neural.methods.segment_cnn", "SegmentCNN", "torch"),
    "uaaa": Listing("neural.methods.uaaa", "UAAA", "torch"),
    "futr": Listing("neural.methods.futr", "FUTR", "torch"),
    "anticipatr": Listing("neural.methods.anticipatr", "Anticipatr", "torch"),
    "diffant": Listing("neural.methods.diffant", "DiffAnt", "torch"),
    "ddn": Listing("neural.methods.ddn", "DDN", "torch"),
    "p3iv": Listing("neural.methods.p3iv", "P3IV", "torch"),
    "pdpp": Listing("neural.methods.pdpp", "PDPP", "torch"),
    "antgpt": Listing("language.antgpt", "AntGPT", "language"),
    "recipe": Listing("language.recipe", "Recipe", "language"),
    "retrieval": Listing("language.retrieval", "Retrieval"),
}


def model_class(name: str) -> Any:
    """What a listed name, or `package.module:Class`, stands for."""
    if name in MODELS:
        module, class_name, extra = MODELS[name]
        with needs_extra(extra or "all", f"The model {name}"):
            return getattr(import_module(f"nextact.models.{module}"), class_name)
    if ":" not in name:
        raise unknown("model", name, MODELS)
    module, _, attribute = name.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(f"Cannot import the model {name}: {error}. Check its name.") from error


def name_of(cls: type) -> str:
    place = (cls.__module__.removeprefix("nextact.models."), cls.__name__)
    return next((name for name, listing in MODELS.items() if listing[:2] == place), cls.__name__)


def create(model: Any = DEFAULT_MODEL, *, seed: int | None = None, **settings: Any) -> Model:
    """A new model from a name, `package.module:Class`, a class, an instance or a plain function.

    An instance is copied, never changed. `settings` go to the constructor, and so does `seed` if
    it takes one.
    """
    if isinstance(model, str):
        model = model_class(model)
    if isinstance(model, type):
        parameters = inspect.signature(model).parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for setting in settings:
            if setting not in parameters and not open_ended:
                raise unknown(f"setting of {name_of(model)}", setting, parameters)
        if seed is not None and ("seed" in parameters or open_ended):
            settings["seed"] = seed
        try:
            inspect.signature(model).bind(**settings)
        except TypeError as error:
            raise InputError(
                f"Cannot make {name_of(model)}: {error}. Give it with --set."
            ) from None
        model = model(**settings)
    elif settings:
        raise InputError("Settings go to a model's constructor. Give its name or class instead.")
    else:
        model = copy.deepcopy(model)
    if isinstance(model, Model):
        return model
    from nextact.models.adapter import adapt

    return adapt(model)


def fit(
    data: Dataset,
    model: Any = DEFAULT_MODEL,
    *,
    task: Task | str | None = None,
    seed: int | None = None,
    **settings: Any,
) -> SemiMarkov | Any:
    """Make a model as `create` does, and fit it to `data`."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"A model is fitted to a Dataset, not {type(data).__name__}. Use nextact.read first."
        )
    if seed is not None and getattr(model, "seed", seed) != seed and not isinstance(model, type):
        raise InputError("This model has its own seed. Give the seed to its constructor instead.")
    made = create(model, seed=seed, **settings)
    made.remember(data, task)
    if task is None or len(inspect.signature(made.fit).parameters) < 2:
        made.fit(data)
    else:
        made.fit(data, task)
    return made


def load(path: PathLike, model: type[Any] | None = None) -> SemiMarkov | Any:
    """Open a saved model. A file never chooses code to run, so pass the class of your own model."""
    from nextact.models.saving import ModelFile, damaged, saved_formats

    saved = ModelFile.read(path)
    if model is None and str(saved.model) not in MODELS:
        raise InputError(
            f"{path} holds a {saved.model!r} model, which this nextact does not list. Upgrade, "
            "or if it is your own, pass its class: nextact.load(path, MyModel)."
        )
    cls = model or model_class(saved.model)
    if name_of(cls) != saved.model:
        raise InputError(f"{path} holds a {saved.model!r} model, not {name_of(cls)}.")
    try:
        settings, state = saved.contents(saved_formats(cls) if isinstance(cls, type) else ())
        loaded = create(cls, **settings)
        loaded.restore(state)
    except NextactError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path) from error
    return loaded
