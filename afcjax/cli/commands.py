"""Each command's one library call, and how its result is shown."""

import importlib.util
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from afcjax import workflows
from afcjax.agents import baselines
from afcjax.cli.output import Output, plain_callback_errors, progress_bars, score_rows, show
from afcjax.distill import Operator
from afcjax.distill.proof import ROWS
from afcjax.runs import join_hosts, keep_compilations, silent, use_all_cores
from afcjax.runs.hosts import is_first_host
from afcjax.workflows.optimizing import SECTION
from afcjax.workflows.problems import PAGE
from afcjax.workflows.recipes import OPERATOR_FOLDER
from afcjax.workflows.training import CURVE


def _score_summary(scores: dict[str, workflows.Score]) -> dict[str, Any]:
    return {role: {"return": score.mean_return} | score._asdict() for role, score in scores.items()}


def _case_lines(options: dict[str, Any]) -> list[str]:
    return [f"Open in ParaView: {Path(options['out']) / 'case.foam'}"] if "out" in options else []


def _control(**options: Any) -> Output:
    result = workflows.control(**options)
    summary = {"airfoil": result.title, "method": result.method, "returns": result.returns, "notes": result.notes}
    summary |= _score_summary(result.scores) | {"constant_action": result.constant_action, "out": str(result.folder)}
    summary |= {"stored": result.stored}
    return Output(summary, result.title, score_rows(result.scores.values()), [f"Page: {result.page}"])


def _optimize(**options: Any) -> Output:
    result = workflows.optimize(**options)
    foils = {"baseline": result.baseline, "baseline_controlled": result.baseline, "best": result.best}
    summary = {
        role: score | {"thickness": (foil := foils.get(role, result.best)).thickness, "camber": foil.camber}
        for role, score in _score_summary(result.scores).items()
    }
    summary |= {"values": result.values, "notes": result.notes, "out": str(result.folder)}
    lines = [f"Section: {result.folder / SECTION}", f"Page: {result.folder / PAGE}"]
    return Output(summary, result.baseline.name, score_rows(result.scores.values()), lines)


def _replay(**options: Any) -> Output:
    result = workflows.replay(**options)
    before = [score._replace(label=f"{score.label}, as learnt") for score in result.original.values()]
    summary = _score_summary(result.scores) | {
        "original": _score_summary(result.original),
        "gain_kept": result.gain_kept,
    }
    lines = [f"The controller keeps {result.gain_kept:.0%} of its gain."] if np.isfinite(result.gain_kept) else []
    lines += _case_lines(options)
    return Output(summary, result.title, score_rows([*result.scores.values(), *before]), lines)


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
    by_seed = np.ma.masked_invalid(result.scores).mean(axis=1)
    entries = {
        baselines.LABELS[role]: (np.ma.masked_invalid(values), "starts") for role, values in result.baselines.items()
    }
    rows = [["", "Return", "Spread", "Over"]]
    for label, (values, over) in (entries | {result.label: (by_seed, "seeds")}).items():
        mean = f"{values.mean():.1f}" if values.count() else "diverged"
        spread = f"{values.std(ddof=1):.1f}" if values.count() > 1 else ""
        rows.append([label, mean, spread, f"{values.count()} {over}"])
    lost = sum(np.isnan(values).sum() for values in (result.returns, result.scores, *result.baselines.values()))
    lines = [f"{lost} episodes diverged, and are left out of every mean."] * bool(lost)
    summary = {"returns": result.returns, "scores": result.scores, "baselines": result.baselines, "out": options["out"]}
    return Output(summary, options["name"], rows, [*lines, f"Learning curve: {result.folder / CURVE}"])


def _study(**options: Any) -> Output:
    from afcjax.report.study import MEASURES, summary

    result = workflows.study(**options)
    rows, found, lines = [["", *MEASURES]], dict[str, Any](), []
    for report in result.reports:
        verdicts = [verdict for part in report.parts for verdict in part.verdicts()]
        found[report.preset] = {"verdicts": verdicts}
        lines += [f"{report.preset}: {verdict}" for verdict in verdicts]
        for title, label, trials in report.rows():
            found[report.preset].setdefault(title, {})[label] = trials.measures()
            rows.append([f"{report.preset}: {label}", *summary(trials)])
    return Output(found | {"out": options["out"]}, "The DQN study", rows, [*lines, f"Page: {result.folder / PAGE}"])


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
    comparison, rows = trial.comparison, [["", "Return", "Gain", "Spread over seeds", "Of PPO's gain"]]
    reference = comparison.gains("ppo").mean() if "ppo" in comparison.returns else 0
    for row, returns in comparison.returns.items():
        gains, lost = comparison.gains(row), np.isnan(returns).sum()
        spread = f"{gains.std(ddof=1):.1f}" if len(gains) > 1 else ""
        share = f"{gains.mean() / reference:.0%}" if reference > 0 else ""
        label = ROWS[row] + f" ({lost} diverged)" * bool(lost)
        rows.append([label, f"{np.nanmean(returns):.1f}", f"{gains.mean():.1f}", spread, share])
    protocol = trial.protocol
    title = f"The operator's episode {protocol.episodes}"
    title += f", and PPO after {protocol.ppo_episodes}" if "ppo" in comparison.returns else ""
    summary = {"tasks": trial.names, **comparison._asdict(), "out": str(trial.picture.parent)}
    return Output(summary, title, rows, [f"Plot: {trial.picture}"])


def _export(**options: Any) -> Output:
    returns = workflows.export(**options)
    rows = [["", "Return"], *([role.capitalize(), f"{np.nanmean(values):.1f}"] for role, values in returns.items())]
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
