"""Each command's one library call, and how its result is shown."""

import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from afcjax import workflows
from afcjax.cli.output import Output, gain_rows, plain_callback_errors, progress_bars, score_rows, score_summary, show
from afcjax.core.scores import Estimate, Score
from afcjax.distill import Operator
from afcjax.runs import join_hosts, keep_compilations, silent, use_all_cores
from afcjax.runs.hosts import is_first_host
from afcjax.workflows.optimizing import SECTION
from afcjax.workflows.problems import PAGE
from afcjax.workflows.recipes import OPERATOR_FOLDER
from afcjax.workflows.training import CURVE


def _summaries(scores: dict[str, Score], baseline: str = "uncontrolled") -> dict[str, Any]:
    return {role: score_summary(score, scores.get(baseline)) for role, score in scores.items()}


def _compared(scores: dict[str, Score], baseline: str = "uncontrolled") -> list[tuple[Score, Score | None]]:
    return [(score, scores.get(baseline)) for score in scores.values()]


def _case_lines(options: dict[str, Any]) -> list[str]:
    return [f"Open in ParaView: {Path(options['out']) / 'case.foam'}"] if "out" in options else []


def _control(**options: Any) -> Output:
    result = workflows.control(**options)
    summary: dict[str, Any] = {
        "airfoil": result.title,
        "method": result.method,
        "returns": result.returns,
        "notes": result.notes,
    }
    summary |= _summaries(result.scores) | {"constant_action": result.constant_action, "out": str(result.folder)}
    summary |= {"stored": result.stored, "episodes": result.episodes}
    summary["forcing"] = result.forcing and result.forcing._asdict()
    summary["checks"] = {
        name: {"gain": check.gain.mean, "interval": check.gain.interval, "gain_kept": check.kept}
        for name, check in result.checks.items()
    }
    scores = {role: score for role, score in result.scores.items() if role != "controlled"}
    lines = [f"Stored: {scores[result.stored].label}."]
    held = (check for name, check in result.checks.items() if name != "blind" and np.isfinite(check.kept))
    lines += [f"{check.label}, it keeps {check.kept:.0%} of its gain." for check in held]
    lines.append(f"Page: {result.page}")
    return Output(summary, result.title, score_rows(scores.values()), lines, gain_rows(_compared(scores)))


def _optimize(**options: Any) -> Output:
    result = workflows.optimize(**options)
    foils = {"baseline": result.baseline, "baseline_controlled": result.baseline, "best": result.best}
    summary = {
        role: score | {"thickness": (foil := foils.get(role, result.best)).thickness, "camber": foil.camber}
        for role, score in _summaries(result.scores, "baseline").items()
    }
    summary |= {"values": result.values, "notes": result.notes, "out": str(result.folder)}
    lines = [f"Section: {result.folder / SECTION}", f"Page: {result.folder / PAGE}"]
    gains = gain_rows(_compared(result.scores, "baseline"))
    return Output(summary, result.baseline.name, score_rows(result.scores.values()), lines, gains)


def _replay(**options: Any) -> Output:
    result = workflows.replay(**options)
    original = {} if result.original is result.scores else result.original
    before = {role: score.replace(label=f"{score.label}, as learnt") for role, score in original.items()}
    summary = _summaries(result.scores) | {"original": _summaries(result.original), "gain_kept": result.gain_kept}
    lines = [f"The controller keeps {result.gain_kept:.0%} of its gain."] if np.isfinite(result.gain_kept) else []
    lines += _case_lines(options)
    gains = gain_rows(_compared(result.scores) + _compared(before))
    return Output(summary, result.title, score_rows([*result.scores.values(), *before.values()]), lines, gains)


def _simulate(**options: Any) -> Output:
    result = workflows.simulate(**options)
    found = {name: value for name, value in result._asdict().items() if value is not None or name == "strouhal"}
    if result.signals is not None:
        rows = [[name, f"{each['mean']:.4g}", f"{each['amplitude']:.4g}"] for name, each in result.signals.items()]
        return Output(found, result.title, [["", "Mean", "Amplitude"], *rows], [])
    columns = {"Cl": found["cl"], "Cd": found["cd"]}
    lines = [] if result.settled else ["The forces never repeated exactly; these are means over the whole run."]
    if any(result.jets):
        net = {"Net Cl": found["cl"] + found["jet_cl"], "Net Cd": found["cd"] + found["jet_cd"]}
        columns = net | {f"Surface {name}": value for name, value in columns.items()}
        applied = ", ".join(f"{jet:.3g}" for jet in result.jets)
        lines += [
            f"Jets applied: {applied}. Their momentum adds {result.jet_cl:+.4f} to Cl and {result.jet_cd:+.4f} to Cd.",
            f"Momentum coefficient {result.momentum_coefficient:.4f}; power coefficient {result.power:.4f}.",
        ]
    columns |= {"Cm": result.cm, "Cl amplitude": result.cl_amplitude}
    strouhal = "steady" if result.strouhal is None else f"{result.strouhal:.3f}"
    rows = [[*columns, "Strouhal"], [*(f"{value:.4f}" for value in columns.values()), strouhal]]
    return Output(found, result.title, rows, lines + _case_lines(options))


def _train(**options: Any) -> Output:
    result = workflows.train(**options)
    lost = np.isnan(result.returns).sum()
    lines = [f"{lost} of the learning episodes diverged."] * bool(lost)
    lines.append(f"Learning curve: {result.folder / CURVE}")
    summary = {"returns": result.returns, "scores": result.scores, "baselines": result.baselines, "out": options["out"]}
    summary |= _summaries(result.results)
    rows = score_rows(result.results.values())
    return Output(summary, result.title, rows, lines, gain_rows(_compared(result.results)))


def _study(**options: Any) -> Output:
    from afcjax.report.study import MEASURES

    result = workflows.study(**options)
    forces = "Cl", "Cd", "Peak Cd", "Lift fluctuation"
    rows = [["", "Return", *(name.replace(" ", "\n") for name in forces)]]
    found: dict[str, Any] = {}
    lines = []
    compared = []
    for report in result.reports:
        verdicts = [verdict for part in report.parts for verdict in part.verdicts()]
        found[report.preset] = {"verdicts": verdicts}
        lines += [f"{report.preset}: {verdict}" for verdict in verdicts]
        scores = result.scores[report.preset]
        for (title, label, trials), score in zip(report.rows(), scores, strict=True):
            figures = score_summary(score.replace(label=label), scores[0])
            measures = trials.measures()
            found[report.preset].setdefault(title, {})[label] = measures | {"score": figures}
            means = (f"{measures[name].mean():.{MEASURES[name]}f}" for name in forces)
            rows.append([f"{report.preset}: {label}", score.estimate().text(), *means])
            if score is not scores[0]:
                compared.append((score.replace(label=rows[-1][0]), scores[0]))
    lines.append(f"Page: {result.folder / PAGE}")
    return Output(found | {"out": options["out"]}, "The DQN study", rows, lines, gain_rows(compared))


def _collect(vary: list[list[str]] | None = None, **options: Any) -> Output:
    returns = workflows.collect(ranges={name: (float(low), float(high)) for name, low, high in vary or []}, **options)
    first, last = np.ma.masked_invalid(returns).mean(axis=0)[[0, -1]].filled(np.nan)
    rows = [
        ["Tasks", "Episodes", "First return", "Last return", "Diverged episodes"],
        [*map(str, returns.shape), f"{first:.1f}", f"{last:.1f}", str(np.isnan(returns).sum())],
    ]
    return Output({"returns": returns, "out": options["out"]}, "Histories", rows, [f"Stored in {options['out']}"])


def _operator_output(operator: Operator, folder: Path) -> Output:
    made = operator.provenance
    rows = [["Loss", "Validation return"], [f"{made['loss']:.4f}", f"{made['validation_return']:.1f}"]]
    return Output(made | {"out": str(folder)}, "Operator", rows, [f"Stored in {folder}"])


def _distill(**options: Any) -> Output:
    return _operator_output(workflows.distill(**options), Path(options["out"]))


def _rebuild(**options: Any) -> Output:
    return _operator_output(workflows.rebuild(**options), Path(options["out"]) / OPERATOR_FOLDER)


def _evaluate(**options: Any) -> Output:
    trial = workflows.evaluate(**options)
    comparison = trial.comparison
    scores = {row: comparison.score(row) for row in comparison.returns}
    rows = [["", "Return", "Of PPO's gain"]]
    reference = comparison.gains("ppo").mean() if "ppo" in scores else 0
    for row, score in scores.items():
        gain = score.gain(scores["uncontrolled"])
        lost = np.isnan(comparison.returns[row]).sum()
        share = f"{gain.mean / reference:.0%}" if reference > 0 and not lost else ""
        rows.append([score.label + f" ({lost} diverged)" * bool(lost), score.estimate().text(), share])
    protocol = trial.protocol
    title = f"The operator's episode {protocol.episodes}"
    title += f", and PPO after {protocol.ppo_episodes}" if "ppo" in comparison.returns else ""
    summary = {"tasks": trial.names, "returns": comparison.returns, "curves": comparison.curves}
    summary |= {"scores": _summaries(scores), "out": str(trial.picture.parent)}
    return Output(summary, title, rows, [f"Plot: {trial.picture}"], gain_rows(_compared(scores)))


def _export(**options: Any) -> Output:
    returns = workflows.export(**options)
    rows = [["", "Return"], *([role.capitalize(), Estimate.of(values).text()] for role, values in returns.items())]
    return Output({**returns, "out": options["out"]}, "Exported", rows * bool(returns), [f"Stored in {options['out']}"])


_COMMANDS: dict[str, Callable[..., Output]] = {
    "control": _control,
    "simulate": _simulate,
    "optimize": _optimize,
    "replay": _replay,
    "train": _train,
    "study": _study,
    "collect": _collect,
    "distill": _distill,
    "evaluate": _evaluate,
    "export": _export,
    "rebuild": _rebuild,
}


def _reserve_standard_output() -> None:
    """Send what native code prints to standard error from now on. Gloo announces each connection between hosts."""
    stream = sys.stdout
    stream.flush()
    if sys.stdout is sys.__stdout__:
        sys.stdout = os.fdopen(os.dup(1), "w", buffering=1, encoding=stream.encoding, errors=stream.errors)
    os.dup2(2, 1)


def _import(path: Path) -> None:
    """Import a user's file as Python would from its folder, so that it finds its neighbours."""
    if not path.is_file() or not (spec := importlib.util.spec_from_file_location(path.stem, path)) or not spec.loader:
        raise ValueError(f"{path} is not a Python file")
    sys.path.append(str(path.absolute().parent))
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(path.stem, module)
    spec.loader.exec_module(module)


def run(options: dict[str, Any]) -> None:
    command, as_json = _COMMANDS[options.pop("command")], options.pop("json", False)
    for name in "jet_widths", "jet_sides", "jet_angles", "probe_sides":
        if len(options.get(name, ())) == 1:
            options[name] = options[name][0]
    use_all_cores()
    keep_compilations()
    hosts = {name: options.pop(name) for name in ("coordinator", "hosts", "host") if name in options}
    if options.pop("distributed", False) or hosts:
        join_hosts(**hosts)
        _reserve_standard_output()
    for path in options.pop("imports", ()):
        _import(Path(path))
    with progress_bars() as progress, plain_callback_errors():
        output = command(progress=progress if is_first_host() else silent, **options)
    if is_first_host():
        show(output, as_json)
