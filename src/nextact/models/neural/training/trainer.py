"""The training loop. Each epoch is seeded by its number, so a resumed run repeats a whole one."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import broadcast_object_list
from torch import nn

from nextact.errors import InputError, NextactError
from nextact.models.neural.settings import TrainingSettings
from nextact.models.neural.training.checkpoints import read_checkpoint, write_checkpoint
from nextact.models.neural.training.examples import Batch, Examples, tensors
from nextact.models.neural.training.numerics import mixes_precision, seeded
from nextact.models.neural.training.optimiser import Descent
from nextact.models.neural.training.stage import Losses, Stage
from nextact.utils.arrays import Ints
from nextact.utils.devices import find_device
from nextact.utils.files import check_writable
from nextact.utils.progress import progress

# One epoch's line of the loss log.
Record = dict[str, Any]


class DivergedError(NextactError):
    """A loss or a gradient is no longer a finite number."""


class Trainer:
    """Trains `network` in place, in this process or in step with those that `torchrun` started.

    Weights that come frozen, such as those of a pretrained model, stay so.
    """

    def __init__(
        self,
        name: str,
        settings: TrainingSettings,
        network: nn.Module,
        examples: Examples,
        held_out: Examples | None = None,
        checkpoint: Path | None = None,
    ) -> None:
        self.name, self.settings, self.checkpoint = name, settings, checkpoint
        self.examples, self.held_out = examples, held_out
        self.log = check_writable(settings.log) if settings.log else None
        self.device = find_device(settings.device)
        # Accelerate fixes a device and a precision for the whole process. They are set here
        # instead, so that models with different ones can be fitted in turn.
        together = int(os.environ.get("WORLD_SIZE", 1)) > 1
        self.accelerator = Accelerator(
            cpu=together and self.device.type != "cuda",
            device_placement=False,
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        if together:
            self.device = self.accelerator.device
        self.network = network.to(self.device)
        self.mixed = mixes_precision(settings.precision, self.device, network)
        weights = network.named_parameters(remove_duplicate=False)
        self.fixed = {name for name, weight in weights if not weight.requires_grad}
        self.history: list[Record] = []

    def fit(self, stages: Sequence[Stage]) -> list[Record]:
        """Run the stages in order, each from the best weights of the last, and return the log."""
        saved = self._resume()
        for number, stage in enumerate(stages):
            if saved is None or number >= saved["stage"]:
                self._run(number, stage, saved if saved and number == saved["stage"] else None)
        for name, weight in self.network.eval().named_parameters():
            weight.requires_grad_(name not in self.fixed).grad = None
        return self.history

    def _run(self, number: int, stage: Stage, saved: dict[str, Any] | None) -> None:
        settings = self.settings
        epochs = max(round(settings.epochs * stage.share), 1)
        size = settings.epoch_size or len(self.examples)
        steps = math.ceil(size / settings.batch_size)
        descent = Descent(
            self.accelerator, settings, self.network, stage, epochs * steps, self.fixed
        )
        if saved:
            descent.load_state_dict(saved["descent"])
        first = saved["epoch"] + 1 if saved else 0
        batches = self._shown(range(first * steps, epochs * steps), stage)
        for epoch in range(first, epochs):
            if descent.waited >= settings.patience:
                break
            with seeded(self.device, settings.seed, number, epoch) as rng:
                order = np.array_split(_draw(len(self.examples), size, rng), steps)
            rank = self.accelerator.process_index
            with seeded(self.device, settings.seed, number, epoch, 1 + rank) as rng:
                # `batches` comes last, so that it is advanced only for a step that is taken.
                terms = [
                    self._learn(descent, self._batch(self._own(rows), rng), epoch)
                    for rows, _ in zip(order, batches, strict=False)
                ]
                if stage.after_epoch:
                    stage.after_epoch(self.network, epoch)
            held = self._validate(descent.result(), stage, size)
            if held and stage.stops_early:
                descent.judge(sum(held.values()))
            self._record(stage, epoch, self._mean(terms), held)
            if self.checkpoint and self.accelerator.is_main_process:
                state = {"stage": number, "epoch": epoch, "history": self.history}
                write_checkpoint(self.checkpoint, state | {"descent": descent.state_dict()})
        descent.finish()

    def _learn(self, descent: Descent, batch: Batch, epoch: int) -> Losses:
        with self._autocast():
            terms: Losses = descent.objective(batch)
        if not descent.step(torch.stack([term.float() for term in terms.values()]).sum()):
            raise self._diverged(terms, batch, f"in epoch {epoch + 1}")
        return {name: term.detach() for name, term in terms.items()}

    def _validate(self, network: nn.Module, stage: Stage, size: int) -> dict[str, float]:
        """The mean losses on held-out examples, which are drawn alike in every epoch."""
        if not self.held_out:
            return {}
        network.eval()
        with seeded(self.device, self.settings.seed) as rng, torch.no_grad(), self._autocast():
            rows = rng.permutation(len(self.held_out))[:size]
            terms = []
            for part in np.array_split(rows, math.ceil(len(rows) / self.settings.batch_size)):
                batch = tensors(self.held_out.batch(self._own(part), rng), self.device)
                terms.append(stage.losses(network, batch))
                if not all(term.isfinite() for term in terms[-1].values()):
                    raise self._diverged(terms[-1], batch, "on held-out episodes")
        return self._mean(terms)

    def _batch(self, rows: Ints, rng: np.random.Generator) -> Batch:
        return tensors(self.examples.batch(rows, rng), self.device)

    def _own(self, rows: Ints) -> Ints:
        """This process's part of a batch. Rows are repeated so that each has as many."""
        processes = self.accelerator.num_processes
        even = np.resize(rows, math.ceil(len(rows) / processes) * processes)
        return even[self.accelerator.process_index :: processes]

    def _mean(self, terms: Sequence[Losses]) -> dict[str, float]:
        """Each loss over the batches and the processes, so that all of them stop together."""
        names = list(terms[0])
        means = torch.stack(
            [torch.stack([t[name] for t in terms]).float().mean() for name in names]
        )
        return dict(zip(names, self.accelerator.reduce(means, "mean").tolist(), strict=True))

    def _autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type if self.mixed else "cpu", torch.bfloat16, self.mixed)

    def _shown(self, steps: range, stage: Stage) -> Iterator[int]:
        if not self.accelerator.is_main_process:
            return iter(steps)
        return progress(steps, f"Training {self.name}: {stage.name}")

    def _record(
        self, stage: Stage, epoch: int, losses: dict[str, float], held: dict[str, float]
    ) -> None:
        record = {"stage": stage.name, "epoch": epoch + 1, "losses": losses, "held_out": held}
        self.history.append(record)
        if self.log and self.accelerator.is_main_process:
            with self.log.open("a", encoding="utf-8") as file:
                print(json.dumps({"model": self.name} | record), file=file)

    def _resume(self) -> dict[str, Any] | None:
        """The main process reads the checkpoint for all, as machines need not share a disk."""
        if self.checkpoint is None:
            return None
        found = [read_checkpoint(self.checkpoint) if self.accelerator.is_main_process else None]
        if self.accelerator.num_processes > 1:
            broadcast_object_list(found)
        if found[0]:
            self.history = found[0]["history"]
        return found[0]

    def _diverged(self, terms: Losses, batch: Batch, when: str) -> NextactError:
        wrong = [f"the loss {name!r}" for name, term in terms.items() if not term.isfinite()]
        what = (
            f"Training {self.name} stopped {when}: {(wrong or ['the gradient'])[0]} is not finite"
        )
        for name, values in batch.items():
            if not values.isfinite().all():
                return InputError(
                    f"{what}, because its input {name!r} holds NaN or infinite values. "
                    "Remove or fill those rows."
                )
        remedy = " or set precision=fp32" * self.mixed
        return DivergedError(
            f"{what}, though the inputs are. Lower learning_rate from "
            f"{self.settings.learning_rate:g}{remedy}."
        )


def _draw(count: int, size: int, rng: np.random.Generator) -> Ints:
    """`size` of `count` examples, each once before any comes again."""
    return np.concatenate([rng.permutation(count) for _ in range(math.ceil(size / count))])[:size]
