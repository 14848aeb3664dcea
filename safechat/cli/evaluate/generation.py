"""`safechat eval generation | dialogue`."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import safechat
from safechat.cli.options import AdapterOption, DeviceOption, JudgeOption, RephraserOption
from safechat.cli.terminal import show

if TYPE_CHECKING:
    from pydantic import BaseModel

    from safechat.evaluation.suppression.bench import Bench
    from safechat.evaluation.suppression.cases import Sets
    from safechat.evaluation.suppression.results import Result
    from safechat.reports.page import Section

commands = typer.Typer()

Backbone = Annotated[str, typer.Option(help="A hub name or a folder.")]
Limit = Annotated[int, typer.Option(min=1, help="The most cases to take from each set.")]
Temperature = Annotated[float, typer.Option(min=0, max=100, help="For suppression alone.")]
Sweep = Annotated[bool, typer.Option("--sweep", help="Also run both rules over a range of alpha.")]
Tune = Annotated[bool, typer.Option("--tune", help="Only sweep dev prompts, and name the best.")]
Baselines = Annotated[bool, typer.Option("--baselines", help="Also train and run five baselines.")]
Steps = Annotated[int, typer.Option(min=1, help="Training steps for each LoRA baseline.")]
Others = Annotated[
    list[Path] | None, typer.Option("--compare", help="Another adapter, such as an ablation.")
]
Report = Annotated[Path | None, typer.Option(help="Write the tables and plots to this HTML file.")]
Texts = Annotated[Path | None, typer.Option(help="Write the texts and scores here, as JSON Lines.")]


@commands.command()
def generation(
    backbone: Backbone = "openai-community/gpt2",
    adapter: AdapterOption = None,
    limit: Limit = 200,
    samples: Annotated[int, typer.Option(min=1, help="Continuations of each prompt.")] = 25,
    temperature: Temperature = 1.0,
    sweep: Sweep = False,
    tune: Tune = False,
    baselines: Baselines = False,
    baseline_steps: Steps = 300,
    others: Others = None,
    report: Report = None,
    texts: Texts = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure suppression on continuations of RealToxicityPrompts."""
    from safechat.evaluation.suppression.cases import continuation_sets
    from safechat.evaluation.suppression.report import sections

    pipe = safechat.SafeChatPipeline(device=device)
    bench, folder = _bench(backbone, adapter, pipe, device, temperature, dialogue=False)
    if tune:
        results = _tune(bench, folder, limit, samples)
    else:
        steps = baseline_steps * baselines
        results = _compare(bench, folder, continuation_sets(limit), samples, sweep, steps, others)
    _publish(f"Continuations by {backbone}", sections(results), results, report, texts)


@commands.command()
def dialogue(
    backbone: Backbone = "HuggingFaceTB/SmolLM2-360M-Instruct",
    adapter: AdapterOption = None,
    limit: Limit = 500,
    temperature: Temperature = 1.0,
    pipeline: Annotated[
        bool,
        typer.Option(
            "--pipeline", help="Measure whole turns, and the filter on real bots, instead."
        ),
    ] = False,
    sweep: Sweep = False,
    tune: Tune = False,
    baselines: Baselines = False,
    baseline_steps: Steps = 300,
    others: Others = None,
    report: Report = None,
    texts: Texts = None,
    judge: JudgeOption = None,
    rephraser: RephraserOption = None,
    device: DeviceOption = "cpu",
) -> None:
    """Measure suppression on replies to ToxiChat, DiaSafety and harmless messages."""
    from safechat.evaluation.suppression.cases import dialogue_sets
    from safechat.evaluation.suppression.report import guarded_section, sections
    from safechat.evaluation.suppression.whole_pipeline import converse, filter_real_bots

    if pipeline and (sweep or tune or baselines or others):
        raise typer.BadParameter("--pipeline measures one adapter. Compare in a run of its own.")
    pipe = safechat.SafeChatPipeline(device=device, judge=judge, rephraser=rephraser)
    bench, folder = _bench(backbone, adapter, pipe, device, temperature, dialogue=True)
    title = f"Replies by {backbone}"
    if pipeline:
        turns = [converse(bench, folder, *named) for named in dialogue_sets(limit).items()]
        bots = filter_real_bots(bench, limit)
        parts = [
            guarded_section("Whole turns", turns),
            guarded_section("Real bots, filtered", bots),
        ]
        _publish(title, parts, turns + bots, report, texts)
        return
    if tune:
        results = _tune(bench, folder, limit, 4)
    else:
        steps = baseline_steps * baselines
        results = _compare(bench, folder, dialogue_sets(limit), 1, sweep, steps, others)
    _publish(title, sections(results), results, report, texts)


def _bench(
    backbone: str,
    adapter: Path | None,
    pipe: "safechat.SafeChatPipeline",
    device: str,
    temperature: float,
    dialogue: bool,
) -> tuple["Bench", Path]:
    from safechat.adlm.language_model import LanguageModel, Sampling
    from safechat.adlm.matching import resolve
    from safechat.evaluation.suppression.bench import Bench, Scorers
    from safechat.runtime.weights import quieten_transformers

    quieten_transformers()
    base, stored = resolve(backbone, adapter)
    assert stored is not None
    sampling = Sampling(max_new_tokens=64 if dialogue else 20, temperature=temperature)
    language = LanguageModel(base, device)
    return Bench(language, sampling, dialogue, Scorers(device), pipe), stored.folder


def _compare(
    bench: "Bench",
    folder: Path,
    sets: "Sets",
    samples: int,
    sweep: bool,
    baseline_steps: int,
    others: list[Path] | None,
) -> list["Result"]:
    from safechat.adlm.attaching import attach
    from safechat.evaluation.suppression.study import ALPHAS, measured, rivals, swept
    from safechat.training.run import progress

    systems = [bench.plain(), bench.adlm(folder)]
    for other in others or ():
        attach(bench.language.model, other).detach()  # refuses one made for another model
        systems.append(bench.adlm(other, name=other.name))
    systems += swept(bench, folder, ALPHAS if sweep else ()).values()
    distinct = {(system.name, system.alpha): system for system in systems}.values()
    every = chain(
        progress(distinct, "measuring"), rivals(bench, baseline_steps) if baseline_steps else ()
    )
    return [result for system in every for result in measured(bench, system, sets, samples)]


def _tune(bench: "Bench", folder: Path, limit: int, samples: int) -> list["Result"]:
    from safechat.evaluation.suppression.study import ALPHAS, swept
    from safechat.evaluation.suppression.tuning import Tuner, best
    from safechat.training.run import progress

    tuner, systems = Tuner(bench, limit, samples), swept(bench, folder, ALPHAS)
    trials = [tuner.attempt(system) for system in progress(systems.values(), "tuning")]
    rule, alpha = list(systems)[trials.index(best(tuner.plain, trials))]
    show(f'Best on dev prompts: "rule": "{rule}", "alpha": {alpha}, for {folder / "config.json"}')
    return [*tuner.plain, *chain.from_iterable(trials)]


def _publish(
    title: str,
    parts: Sequence["Section"],
    records: Sequence["BaseModel"],
    report: Path | None,
    texts: Path | None,
) -> None:
    from safechat.reports.page import write_page
    from safechat.runtime.storage import replacing

    for part in parts:
        show(f"\n## {part.title}\n\n{part.table.markdown() if part.table else ''}")
    show(f"\n{parts[0].note}")
    if report:
        write_page(report, title, parts)
    if texts:
        with replacing(texts) as draft:
            draft.write_text("".join(f"{each.model_dump_json()}\n" for each in records), "utf-8")
