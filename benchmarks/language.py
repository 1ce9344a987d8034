"""Score the models that forecast in words beside their baselines, or time antgpt's decoding.

    python benchmarks/language.py ek100|youcook2 FOLDER
    python benchmarks/language.py speed

Needs `nextact download ek100` or `youcook2`. The queries are those of `nextact bench`. Fitted
models and answers are kept in FOLDER, so a run that was stopped goes on where it was. Times are
CPU seconds.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import nextact
from nextact.evaluation.benchmarks import prepare
from nextact.evaluation.folds import choose_queries
from nextact.evaluation.rows import Row, score_fold
from nextact.tasks import Classes
from nextact.utils.progress import progress
from nextact.utils.text import table_text

BRIEFLY_TUNED = {"tune": True, "epochs": 4, "epoch_size": 64, "validation": 0}
# The task, the size of the sample, and the models, of which the first is the baseline.
RUNS = {
    "ek100": (
        "long-term",
        60,
        {
            "markov": ("markov", {}),
            "retrieval": ("retrieval", {}),
            "antgpt-tuned": ("antgpt", BRIEFLY_TUNED),
            "antgpt": ("antgpt", {}),
        },
    ),
    "youcook2": ("next-action", 0, {"retrieval": ("retrieval", {}), "recipe": ("recipe", {})}),
}


def timed(work, *arguments, **settings):
    began = time.process_time()
    return work(*arguments, **settings), time.process_time() - began


def answers(stem, name, settings, protocol, fold, queries, classes):
    """Each query's prediction and the time that it took."""
    saved, log = stem.with_suffix(".nextact"), stem.with_suffix(".jsonl")
    if not saved.exists():
        resuming = {"checkpoints": stem.parent} if settings.get("tune") else {}
        model, seconds = timed(nextact.fit, fold.train, name, **settings, **resuming)
        model.save(saved)
        print(f"Fitted {stem.name} in {seconds:.1f} s", file=sys.stderr)
    log.touch()
    done = dict(map(json.loads, log.read_text().splitlines()))
    if left := [query for query in queries if query.id not in done]:
        model = nextact.load(saved)
        with log.open("a") as file:
            for query in progress(left, stem.name):
                forecast, seconds = timed(
                    model.forecast, protocol.past(fold.test[query.episode], query)
                )
                prediction, more = timed(protocol.ask, forecast, query, classes)
                done[query.id] = prediction, seconds + more
                print(json.dumps([query.id, done[query.id]]), file=file, flush=True)
    return zip(*(done[query.id] for query in queries), strict=True)


def score(dataset, folder):
    task, sample, models = RUNS[dataset]
    setup = prepare(dataset, task)
    protocol, fold = setup.protocols[0], setup.folds[0]
    queries = choose_queries(protocol, [fold], setup.sample_size(sample), 0)[0][0]
    classes = Classes(fold.train, fold.test)
    Path(folder).mkdir(parents=True, exist_ok=True)
    table, baseline = [], None
    for label, (name, settings) in models.items():
        stem = Path(folder) / f"{dataset}-{label}"
        predictions, seconds = answers(stem, name, settings, protocol, fold, queries, classes)
        scores = score_fold(protocol, fold, queries, predictions, classes)
        row = Row(label, "labels", protocol, [scores])
        baseline = baseline or row
        lead, (low, high) = row.lead_over(baseline)
        cells = [f"{row.scores[column]:.1f}" for column in protocol.columns()]
        table.append(
            [label, *cells, f"{lead:+.1f} ({low:+.1f} to {high:+.1f})", f"{np.mean(seconds):.3f}"]
        )
    print(f"{dataset}: {protocol.describe()}; {len(queries):,} queries")
    header = ["model", *protocol.columns(), "against the baseline", "s a query"]
    print(table_text(header, table, numeric_from=1))


def generate(model, history, steps):
    """The same prompt, constraint, precision and number of samples through `generate`."""
    import torch

    from nextact.models.language.prompts import PromptBuilder

    lm = model.network.lm
    prompts = PromptBuilder(lm, model.schema, model.transcripts)
    spellings = set(prompts.actions.spellings[:-1])
    allowed = {}
    for spelling in spellings:
        for length, token in enumerate(spelling):
            allowed.setdefault(spelling[:length], set()).add(token)
    prompt = prompts.few_shot(history, goal=None, shots=3) + prompts.query(history)
    comma = prompts.spell("")[-1]

    def constraint(_, tokens):
        written = tokens[len(prompt) :].tolist()
        if written.count(comma) >= steps:
            return [lm.tokenizer.eos_token_id]
        begun = written[::-1].index(comma) if comma in written else len(written)
        return list(allowed[tuple(written[len(written) - begun :])])

    return timed(
        lm.network.generate,
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt)),
        do_sample=True,
        temperature=model.temperature,
        num_return_sequences=model.samples,
        max_new_tokens=steps * prompts.actions.depth,
        prefix_allowed_tokens_fn=constraint,
        pad_token_id=lm.tokenizer.eos_token_id,
    )[1]


def speed():
    fold = prepare("ek100", "long-term").folds[0]
    model = nextact.fit(fold.train, "antgpt", guess_goal=False)
    long = [episode for episode in fold.test.values() if len(episode.segments) > 8]
    warming, *pasts = (episode.until(episode.segments.starts[7]) for episode in long[:4])
    model.forecast(warming).sequences(2)
    for past in pasts:
        lists, ours = timed(model.forecast(past).sequences, 20)
        theirs = generate(model, past.segments.actions.tolist(), 20)
        print(f"nextact {ours:.2f} s, generate {theirs:.2f} s; lengths {list(map(len, lists))}")


if __name__ == "__main__":
    speed() if sys.argv[1] == "speed" else score(*sys.argv[1:])
