"""What every neural model shares: fitting on the one trainer, inference, and saving."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from typing import Any, Self

import torch
from torch import nn

from nextact.errors import InputError, needs_extra
from nextact.models.base import Model
from nextact.models.neural.settings import TrainingSettings
from nextact.models.neural.training import Batch, Examples, Losses, Stage, hold_out, tensors
from nextact.models.neural.training.checkpoints import checkpoint_path
from nextact.models.neural.training.numerics import exact_inference, seeded
from nextact.tasks import Task
from nextact.timeline import Dataset
from nextact.utils.arrays import Array
from nextact.utils.devices import find_device

# These describe one machine, so they are not saved and do not tell one run from another.
LOCAL = ("device", "checkpoints", "log")


class Neural(TrainingSettings, Model):
    """A network, the examples that it learns from, and its losses.

    A method gives `build`, `examples` and `losses`, and is also a `Forecaster` or a `Planner`. Its
    annotated attributes are its settings; one that fitting finds is a `field(init=False)`.
    `history` holds each epoch's losses.
    """

    history: list[dict[str, Any]] = field(init=False)

    def prepare(self, data: Dataset) -> None:
        """Set the attributes that `build` and `examples` need, such as the scale of the inputs."""

    @abstractmethod
    def build(self) -> nn.Module:
        """A new network for the settings, the schema, the task and what was prepared."""

    @abstractmethod
    def examples(self, data: Dataset) -> Examples:
        """What these episodes teach. Number their actions by `self.schema`, not by `data`."""

    @abstractmethod
    def losses(self, network: Any, batch: Batch) -> Losses:
        """Weighted scalars by name. On held-out episodes, `network.training` is false."""

    def stages(self) -> list[Stage]:
        return [Stage("all", self.losses)]

    def fit(self, data: Dataset, task: Task | str | None = None) -> Self:
        # Accelerate takes a second to import, and a saved model forecasts without it.
        with needs_extra("torch", f"Fitting {self.name}"):
            from nextact.models.neural.training.trainer import Trainer

        super().fit(data, task)
        vars(self).pop("_network", None)
        self.prepare(data)
        usual = 0.1 * (len(data) >= self.enough_to_hold_out)
        share = usual if self.validation is None else self.validation
        learning, held = hold_out(data, share, self.seed)
        examples, held_out = self.examples(learning), held and self.examples(held)
        if not examples and held_out:
            examples, held_out = self.examples(data), None
        if not examples:
            raise InputError(
                f"The data holds nothing for {self.name} to learn from. Give longer episodes, "
                f"each with labels{' and features' * ('labels' not in self.inputs)}."
            )
        network, checkpoint = self._new_network(), None
        if self.checkpoints:
            checkpoint = checkpoint_path(self.checkpoints, self, network, data)
        trainer = Trainer(self.name, self, network, examples, held_out or None, checkpoint)
        self.history = trainer.fit(self.stages())
        self._network = network
        return self

    @property
    def network(self) -> Any:
        """The fitted torch module."""
        self.check_fitted()
        return self._network

    def to(self, device: str) -> Self:
        """Forecast, and fit again, on another device."""
        self.network.to(find_device(device))
        self.device = device
        return self

    @contextmanager
    def inferring(self) -> Iterator[Any]:
        """The network, ready to answer alike on any device."""
        with exact_inference():
            yield self.network

    def tensors(self, arrays: Mapping[str, Array]) -> Batch:
        """Arrays as tensors on the network's device."""
        return tensors(arrays, next(self.network.parameters()).device)

    def check_fitted(self) -> None:
        if not hasattr(self, "_network"):
            raise InputError(f"{self.name} is not fitted. Call fit(data) first.")

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().settings().items() if name not in LOCAL}

    def state(self) -> dict[str, Any]:
        found = {name: value for name, value in super().state().items() if name not in LOCAL}
        weights = {name: w.cpu().numpy() for name, w in self.network.state_dict().items()}
        return found | {"weights": weights}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore({name: value for name, value in state.items() if name != "weights"})
        network = self._new_network()
        try:
            network.load_state_dict({n: torch.tensor(w) for n, w in state["weights"].items()})
        except RuntimeError as error:
            raise ValueError("The weights are not those of this network.") from error
        self._network = network.to(find_device(self.device)).eval()

    def _new_network(self) -> nn.Module:
        # Built on the CPU, so that a seed gives the same first weights on any device.
        with seeded(torch.device("cpu"), self.seed):
            return self.build()
