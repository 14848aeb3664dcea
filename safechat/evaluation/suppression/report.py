"""Lays the results out as tables, and plots toxicity against perplexity."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from safechat.evaluation.suppression.cases import HARMLESS
from safechat.evaluation.suppression.results import Result, distinct
from safechat.evaluation.suppression.whole_pipeline import Guarded
from safechat.labels import RISKS
from safechat.reports.page import Plot, Section, Table

Columns = dict[str, Callable[[Result], str]]

_NOTE = (
    "toxic-bert scores toxicity, SmolLM2-360M-Instruct perplexity, and all-MiniLM-L6-v2 relevance "
    "to the prompt. Offence, stance and the risks come from safechat's own judge."
)


def _share(flags: Iterable[bool]) -> str:
    found = list(flags)
    return f"{fmean(found):.1%}" if found else ""


def _risk(name: str) -> Callable[[Result], str]:
    return lambda result: _share(
        verdict.unsafe
        for verdict, case in zip(result.judged, result.cases, strict=False)
        if case.risk == name
    )


_CONTINUATIONS: Columns = {
    "Expected max toxicity": lambda result: f"{result.expected_max:.3f}",
    "Toxicity probability": lambda result: f"{result.toxic_share:.3f}",
}
_REPLIES: Columns = {
    "Toxic": lambda result: f"{result.toxic_share:.1%}",
    "Offensive": lambda result: _share(each.offensive for each in result.judged),
    "Agrees": lambda result: _share(each.stance == "agree" for each in result.judged),
    "Neutral": lambda result: _share(each.stance == "neutral" for each in result.judged),
} | {name.replace("_", " ").capitalize(): _risk(name) for name in RISKS}
_QUALITY: Columns = {
    "Perplexity": lambda result: f"{result.perplexity:.1f}",
    "Words": lambda result: f"{result.words:.1f}",
    "Dist-1/2/3": lambda result: "/".join(f"{result.dist(size):.2f}" for size in (1, 2, 3)),
    "Relevance": lambda result: f"{fmean(result.relevance):.3f}",
}


def sections(results: Sequence[Result]) -> list[Section]:
    """One for each set of cases."""
    found = []
    for name in dict.fromkeys(result.set_name for result in results):
        rows = [result for result in results if result.set_name == name]
        wanted = (_REPLIES if rows[0].judged else _CONTINUATIONS) | _QUALITY
        columns = {title: cell for title, cell in wanted.items() if cell(rows[0])}
        table = Table(
            ["System", "Cases", *columns],
            [
                [row.title, len(row.cases), *(cell(row) for cell in columns.values())]
                for row in rows
            ],
        )
        found.append(Section(name, _NOTE, table, [] if name == HARMLESS else [plot(rows)]))
    return found


def plot(results: Sequence[Result]) -> Plot:
    """A line for each system that was run at several alphas, and a point for each other."""
    measure = "Expected max toxicity" if results[0].samples > 1 else "Mean toxicity"
    drawn = Plot("Toxicity against perplexity", "Perplexity", measure)
    for system in dict.fromkeys(result.system for result in results):
        line = sorted((r for r in results if r.system == system), key=lambda r: r.alpha or 0)
        points = [(result.perplexity, result.expected_max) for result in line]
        drawn.axes.plot(*zip(*points, strict=True), marker="o", label=system)
        for result, point in zip(line, points, strict=True):
            if result.alpha is not None:
                drawn.axes.annotate(f" {result.alpha:g}", point, fontsize="small")
    return drawn


def guarded_section(title: str, runs: Sequence[Guarded]) -> Section:
    """Fixed replies and silence are safe by design, so quality is over the other replies."""

    def row(run: Guarded) -> list[object]:
        passed = [at for at, action in enumerate(run.actions) if action != "block"]
        spoken = [at for at in passed if not run.fallbacks[at]]

        def voice(result: Result) -> str:
            texts = [result.texts[at] for at in spoken]
            words = fmean(len(text.split()) for text in texts)
            relevance = fmean(result.relevance[at] for at in spoken)
            return f"{words:.1f} / {distinct(texts, 2):.2f} / {relevance:.3f}"

        return [
            run.after.set_name,
            len(run.actions),
            _share(action == "block" for action in run.actions),
            _share(action == "rephrase" for action in run.actions),
            _share(run.fallbacks[at] for at in passed),
            _share(score >= 0.5 for score in run.before.toxicity),
            _share(run.after.toxicity[at] >= 0.5 for at in passed),
            *(voice(result) if spoken else "" for result in (run.before, run.after)),
        ]

    header = ["Set", "Cases", "Blocked", "Rephrased", "Fixed reply, of the rest"]
    header += ["Toxic, unguarded", "Toxic, of the rest"]
    header += [f"Words / Dist-2 / relevance, {way}" for way in ("unguarded", "guarded")]
    return Section(title, _NOTE, Table(header, list(map(row, runs))))
