"""`qgt generate`."""

from typing import Annotated, Any

import typer

from qgt.workbench.commands import flags, terminal
from qgt.workbench.monitor import SILENT, Monitor


def generate(
    run: flags.RunFolder,
    prompt: Annotated[str, typer.Option(metavar="TEXT", help="The text to continue.")] = "",
    length: Annotated[int, typer.Option(metavar="N", help="How many tokens to add.")] = 200,
    temperature: Annotated[
        float, typer.Option(metavar="T", help="Lower is safer; 0 takes the likeliest token.")
    ] = 1.0,
    top_k: Annotated[
        int | None, typer.Option(metavar="K", help="Draw from the K likeliest tokens only.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="One seed gives one text.")] = 42,
    copied: Annotated[
        bool, typer.Option("--copied", help="Say how much is copied from the training text.")
    ] = False,
    bleu: Annotated[
        bool, typer.Option("--bleu", help="Also continue test passages, and give their BLEU.")
    ] = False,
    backend: flags.Backend = None,
    shots: flags.Shots = None,
    settings: flags.Settings = None,
    as_json: flags.Json = False,
) -> None:
    """Write text with a trained run."""
    with terminal.progress_bar() as monitor:
        from qgt.execution import Bill
        from qgt.model import Transformer, emulated
        from qgt.workbench import data, rehearsal, runs
        from qgt.workbench.evaluation import generation

        sampling = generation.Sampling(length, temperature, top_k, seed)
        opened = runs.open_run(run, flags.overrides(settings, backend, shots))
        vocabulary, splits, passages = opened.vocabulary, None, None
        if (copied or bleu) and not vocabulary.classes:
            splits = data.load_splits(opened.config, vocabulary)
            generation.require_text(splits.train, opened.source)
        if splits and bleu:
            context = opened.model.context // 2 + 1 + generation.REFERENCE_TOKENS
            longer = opened.config.updated({"model": {"context": context}})
            passages = data.load_splits(longer, vocabulary)

        def write(model: Transformer, monitor: Monitor = SILENT) -> dict[str, Any]:
            ids = generation.generate(model, vocabulary, prompt, sampling, monitor)
            result: dict[str, Any] = {"text": generation.join(vocabulary, prompt, ids)}
            if splits and copied:
                result["copied"] = generation.copying(ids, splits.train, vocabulary)
            if passages:
                counted = passages.vocabulary
                result["bleu"] = generation.bleu(model, counted, passages.test, sampling, monitor)
            return result

        rehearsal.rehearse(opened, write, monitor)
        with Bill() as bill:
            result = write(opened.model, monitor)
    if as_json:
        costs = {"bill": bill.as_dict(), "emulated": emulated(opened.model)}
        terminal.show_json({"prompt": prompt, **result, **costs})
        return
    terminal.show(result["text"])
    if stand_ins := emulated(opened.model):
        terminal.say(f"Emulated in closed form: {', '.join(stand_ins)}.")
    if found := result.get("copied"):
        terminal.say(
            f"Copied from the training text: {found['share']:.1%} of the tokens, in runs of "
            f"{found['run']} or more, and {found['copied_lines']} of {found['lines']} whole lines. "
            f"The longest run has {found['longest']} tokens: {found['longest_text']!r}."
        )
    if found := result.get("bleu"):
        terminal.say(
            f"BLEU over {vocabulary.tokenizer} tokens, on {found['passages']} test passages: "
            f"{found['score']:.2f}. A unigram model scores {found['floor']:.2f}."
        )
