"""The commands and their options. An option that is left out is not passed on, so defaults live in the library."""

import argparse
from typing import Any, NoReturn

import afcjax
from afcjax.core import registry

_TEACHERS = "ppo", "sac", "gradient"
_RECIPES = "airfoil", "viv", "paper-airfoil", "paper-viv"
_JET_PRESETS = "paper", "feedback"
_DQNS = "dqn", "double-dqn", "dueling-dqn", "double-dueling-dqn"
_LARGEST_FLOAT32 = 3.4e38
_IMPORT_HELP = "first run a Python file of yours that calls afcjax.register"


class _Setting(argparse.Action):
    """Gathers the learner's settings apart from the problem's."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: str | None = None) -> None:
        vars(namespace).setdefault("settings", {})[self.dest] = values


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(argument_default=argparse.SUPPRESS, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def number(text: str) -> float:
    if not abs(value := float(text)) <= _LARGEST_FLOAT32:
        raise argparse.ArgumentTypeError(f"the value must be finite, and at most {_LARGEST_FLOAT32:g} in size")
    return value


def side(text: str) -> int:
    return 1 - 2 * ("upper", "lower").index(text)


def _add_solver(command: argparse.ArgumentParser) -> None:
    solver = command.add_argument_group("solver")
    solver.add_argument("--solver", choices=("native", "openfoam"), help="default native; in replay, the run's")
    solver.add_argument("--resolution", choices=("coarse", "standard", "fine"), help="default standard, or the run's")
    solver.add_argument("--openfoam", metavar="DIR", help="where OpenFOAM is, if not set up in this environment")
    solver.add_argument("--processes", type=int, metavar="N", help="OpenFOAM solvers at once (default: one a core)")
    solver.add_argument("--timeout", type=number, metavar="S", help="for an OpenFOAM time step (default 120)")
    solver.add_argument("--development-time", type=number, metavar="T", help="of OpenFOAM's flow (default 36)")


def _add_flow(command: argparse.ArgumentParser) -> None:
    _add_solver(command)
    flow = command.add_argument_group("flow and jets")
    flow.add_argument("--alpha", type=number, metavar="DEG", help="angle of attack, -45 to 45 (default 20)")
    flow.add_argument(
        "--reynolds", type=number, metavar="RE", help="40 to 2000 (default 1000); cylinder: 20 to 200 (100)"
    )
    flow.add_argument("--mach", type=number, metavar="MA", help="0.05 to 0.5, for the compressible solver")
    flow.add_argument(
        "--gamma", type=number, metavar="G", help="with --mach: the ratio of specific heats (default 1.4)"
    )
    flow.add_argument("--prandtl", type=number, metavar="PR", help="with --mach (default 0.72)")
    flow.add_argument("--jet-positions", type=number, nargs="+", metavar="X", help="x/c (default 0.25 0.5 0.75)")
    flow.add_argument("--jet-widths", type=number, nargs="+", metavar="W", help="one, or one a jet (default 0.05)")
    flow.add_argument("--jet-speed", type=number, metavar="V", help="peak velocity at full action, to 2 (default 1)")
    flow.add_argument("--jet-sides", type=side, nargs="+", metavar="SIDE", help="upper or lower, likewise (upper)")
    flow.add_argument("--jet-angles", type=number, nargs="+", metavar="DEG", help="from the wall; 0 is downstream (90)")
    flow.add_argument("--zero-net-flux", action=argparse.BooleanOptionalAction, help="default: on for two or more jets")
    flow.add_argument("--action-time", type=number, metavar="T", help="default 0.1 on the airfoil")
    flow.add_argument(
        "--ramp", type=number, metavar="T", help="in which jets reach an action (default: its whole time)"
    )
    flow.add_argument("--lag", type=number, metavar="T", help="a first-order time constant, in place of the ramp")


def _add_task(command: argparse.ArgumentParser) -> None:
    task = command.add_argument_group("sensors and reward")
    task.add_argument("--probe-positions", type=number, nargs="+", metavar="X", help="x/c (default 10, evenly spread)")
    task.add_argument("--probe-sides", type=side, nargs="+", metavar="SIDE", help="upper or lower: one, or one a tap")
    task.add_argument("--sensor-noise", type=number, metavar="SIGMA", help="default 0")
    task.add_argument(
        "--reward", metavar="NAME", help="lift-minus-drag, lift-to-drag, drag, track-lift, steady-lift, paper or signed"
    )
    task.add_argument("--target-lift", type=number, metavar="CL", help="for track-lift (default 1)")
    task.add_argument("--power-weight", type=number, metavar="W", help="default 1 for drag, and 0.1 for a lift")
    for term, default in ("lift", 1), ("drag", 0.5), ("action", 0.1):
        task.add_argument(f"--{term}-weight", type=number, metavar="W", help=f"default {default}")
    task.add_argument("--episode-steps", type=int, metavar="N", help="default 200")


def _add_viv(command: argparse.ArgumentParser) -> None:
    viv = command.add_argument_group("viv")
    defaults = {"reduced-velocity": 6, "mass-ratio": 5, "added-mass": 1, "damping-ratio": 0.0015, "time-step": 0.5}
    for name, default in (defaults | {"wake-damping": 0.05, "wake-coupling": 4}).items():
        viv.add_argument(f"--{name}", type=number, metavar="X", help=f"default {default}")
    viv.add_argument("--hide-wake", dest="observe_wake", action="store_false", help="observe only the cylinder")


def _add_jet(command: argparse.ArgumentParser) -> None:
    jet = command.add_argument_group("synthetic-jet")
    jet.add_argument("--jet-preset", dest="preset", choices=_JET_PRESETS, help="default paper")
    jet.add_argument("--placement", choices=("foil", "wake", "full"), help="of the sensors (default full)")
    jet.add_argument("--variables", choices=("pressure", "velocity", "both"), help="that they read (default both)")


def _add_hosts(command: argparse.ArgumentParser) -> None:
    hosts = command.add_argument_group("several processes")
    hosts.add_argument("--distributed", action="store_true", help="join those that Slurm, MPI or a TPU slice started")
    hosts.add_argument("--coordinator", metavar="NAME:PORT", help="without a scheduler: the first one's address")
    hosts.add_argument("--hosts", type=int, metavar="N", help="with it: how many there are")
    hosts.add_argument("--host", type=int, metavar="I", help="with it: this one's number, from 0")


def _add_learner(command: argparse.ArgumentParser) -> None:
    learner = command.add_argument_group("learner")
    learner.add_argument("--hidden", action=_Setting, type=int, nargs="+", metavar="N", help="the layers' widths")
    for name in "learning-rate", "discount":
        learner.add_argument(f"--{name}", action=_Setting, type=number, metavar="X")


def _add_distill(distill: argparse.ArgumentParser) -> None:
    distill.add_argument("histories", nargs="+", metavar="HISTORIES", help="folders from collect")
    distill.add_argument("--preset", choices=("paper",), help="the operator paper's model and labels")
    distill.add_argument("--start", metavar="OPERATOR", help="one to go on training: a folder, airfoil or viv")
    distill.add_argument("--labels", choices=("shared", "final", "history"), help="default: a shared teacher's actions")
    distill.add_argument("--head", choices=("wiring", "plain"), help="default wiring")
    distill.add_argument("--rewiring", type=number, metavar="SHARE", help="with crossed actuators (default 0.75)")
    distill.add_argument("--token-noise", type=number, metavar="SIGMA", help="on observations and rewards")
    distill.add_argument("--learning-rate", type=number, metavar="X")
    counts = "teacher-episodes updates rounds trials batch sequence prefill context width layers heads"
    for name in counts.split():
        distill.add_argument(f"--{name}", type=int, metavar="N")


def _add_optimize(optimize: argparse.ArgumentParser) -> None:
    optimize.add_argument(
        "problem", metavar="AIRFOIL", help="the baseline: a coordinate file, a name or a problem file"
    )
    optimize.add_argument(
        "--objective",
        choices=("lift-to-drag", "return", "controlled-return"),
        help="default lift-to-drag; the last designs the shape and its control together",
    )
    optimize.add_argument("--iterations", type=int, metavar="N", help="after the first few sections (default 50)")
    optimize.add_argument("--batch", type=int, metavar="N", help="sections an iteration, run at once (default 1)")
    optimize.add_argument("--freedom", type=number, metavar="SHARE", help="of each CST weight (default 0.2, for ±20%%)")
    optimize.add_argument("--order", type=int, metavar="N", help="of CST (default 5, for 12 weights)")
    for name, default in ("thickness", "the baseline's and up"), ("camber", "any"):
        optimize.add_argument(f"--{name}", type=number, nargs=2, metavar=("LOW", "HIGH"), help=f"default {default}")
    optimize.add_argument("--check", choices=("coarse", "standard", "fine"), help="the winner's grid (default fine)")
    optimize.add_argument("--operator", metavar="DIR", help="an operator of your own, from distill")
    optimize.add_argument("--out", metavar="DIR", help="default AIRFOIL-optimize")


def _add_study(study: argparse.ArgumentParser) -> None:
    parts = "learners", "placement", "variables", "targets", "episodes", "length", "network"
    study.add_argument("--presets", nargs="+", choices=_JET_PRESETS, help="default both")
    study.add_argument("--parts", nargs="+", choices=parts, help="default all")
    study.add_argument("--airfoil", metavar="AIRFOIL", help="a coordinate file or a name (default NACA0012)")
    study.add_argument("--episodes", type=int, metavar="N", help="default 300")
    study.add_argument("--episode-steps", type=int, metavar="N", help="default 25; feedback 100")
    study.add_argument("--seeds", type=int, metavar="N", help="how many to train (default 3)")


def _add_evaluate(evaluate: argparse.ArgumentParser) -> None:
    evaluate.add_argument(
        "operator", metavar="OPERATOR", help="a folder from distill, or a shipped one: airfoil or viv"
    )
    evaluate.add_argument("airfoils", nargs="*", default=[], metavar="AIRFOIL", help="default: tasks from its range")
    evaluate.add_argument("--tasks", type=int, metavar="N", help="how many of those (default 4; 64 for viv)")
    evaluate.add_argument("--seeds", type=int, metavar="N", help="default 5")
    evaluate.add_argument("--episodes", type=int, metavar="N", help="of the operator (default 3, after any prefill)")
    evaluate.add_argument("--ppo-episodes", type=int, metavar="N", help="default 100; 300 for viv")
    evaluate.add_argument("--unknown-wiring", action="store_true", help="permute and reverse the actuators at random")
    evaluate.add_argument(
        "--compare",
        nargs="*",
        metavar="ROW",
        help="some of constant, periodic, linear, fixed, ppo_equal, ppo, cleared, shuffled and other_context",
    )
    evaluate.add_argument("--out", metavar="DIR", help="default: evaluation, numbered if that exists")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="afcjax", description="Reinforcement-learning flow control in JAX.")
    root.add_argument("--version", action="version", version=f"afcjax {afcjax.__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    every = control, simulate, optimize, replay, export, train, study, collect, distill, evaluate, rebuild = [
        commands.add_parser(name, help=summary, description=summary)
        for name, summary in {
            "control": "find the best controller, and write a page that shows what it does",
            "simulate": "give the mean forces, with the jets off or held constant",
            "optimize": "design a section, alone or with its controller, and write a page; run it again to resume",
            "replay": "run a learnt controller again on another solver or grid",
            "export": "write a learnt controller as a small network that runs on NumPy alone",
            "train": "train a learner from several seeds, and plot its learning curve beside the baselines; it resumes",
            "study": "compare DQNs and sensors on the synthetic jet, and write a page; run it again to resume",
            "collect": "store learning histories over sampled tasks; run it again to resume",
            "distill": "train an in-context operator on stored histories; run it again to resume",
            "evaluate": "test whether an operator learns in context, beside its baselines",
            "rebuild": "make a shipped operator, or the paper's, from nothing; run it again to resume",
        }.items()
    ]
    problems = f"a problem file (.toml), a coordinate file, a NACA name, or {', '.join(registry.standalone_names())}"
    for command in control, simulate, train, collect:
        command.add_argument("problem", metavar="PROBLEM", help=problems)
        command.add_argument("--airfoil", metavar="AIRFOIL", help="a named problem's section (default NACA0012)")
        _add_viv(command)
        _add_jet(command)
    for command in study, evaluate:
        command.add_argument("--problem", metavar="FILE", help="a problem file (.toml) to take the options from")

    control.add_argument(
        "--method", choices=("operator", *_TEACHERS), help="run this one alone (default: race several)"
    )
    control.add_argument("--operator", metavar="DIR", help="an operator of your own, from distill")
    control.add_argument(
        "--budget", type=int, metavar="N", help="episodes for the whole search (default 280 for the usual airfoil)"
    )
    control.add_argument(
        "--episodes", type=int, metavar="N", help="to learn in (default: operator 3, ppo 100, sac 100, gradient 30)"
    )
    control.add_argument("--delay", type=int, metavar="STEPS", help="for the controller to tolerate (default 1)")
    control.add_argument("--noise", type=number, metavar="SD", help="on each reading, likewise (default 0.05)")
    control.add_argument("--no-finer", dest="finer", action="store_false", help="skip the check on a finer grid")
    control.add_argument(
        "--out", metavar="DIR", help="a new folder (default: AIRFOIL-control, numbered if that exists)"
    )

    simulate.add_argument("--jets", type=number, nargs="+", metavar="A", help="an action in [-1, 1] for each jet")

    for command in replay, export:
        command.add_argument("run", metavar="RUN", help="a folder from control or train")
    export.add_argument("--out", required=True, metavar="FILE", help="a new Python file")
    replay.add_argument(
        "--starts", type=int, metavar="N", help="start phases to average over (default 8; 3 on OpenFOAM)"
    )
    _add_solver(replay)
    for command in simulate, replay:
        command.add_argument("--out", metavar="DIR", help="a new folder for the OpenFOAM case, to open in ParaView")

    for command in train, collect:
        command.add_argument("--agent", choices=_TEACHERS + _DQNS * (command is train), help="default ppo")
        _add_learner(command)
    train.add_argument("--episodes", type=int, metavar="N", help="default 100")
    train.add_argument("--seeds", type=int, metavar="N", help="how many to train, to 16,384 (default 4)")
    train.add_argument(
        "--compare", nargs="*", choices=("uncontrolled", "constant", "periodic", "linear"), help="default all four"
    )
    train.add_argument("--tensorboard", action="store_true", help="write the metrics for TensorBoard too")
    dqn = train.add_argument_group("DQN")
    dqn.add_argument(
        "--levels",
        action=_Setting,
        type=int,
        metavar="N",
        help="an actuator (default 9; 3 for several; 21 for synthetic-jet)",
    )
    dqn.add_argument("--targets", action=_Setting, choices=("hard", "soft"), help="default soft")
    dqn.add_argument("--preset", action=_Setting, choices=("jet-paper",), help="that paper's network and settings")

    collect.add_argument("--tasks", type=int, required=True, metavar="N")
    collect.add_argument("--episodes", type=int, required=True, metavar="E")
    collect.add_argument(
        "--vary", nargs=3, action="append", metavar=("NAME", "LOW", "HIGH"), help="sample a setting too, such as alpha"
    )

    _add_optimize(optimize)
    _add_study(study)
    _add_distill(distill)
    _add_evaluate(evaluate)
    rebuild.add_argument("name", metavar="RECIPE", choices=_RECIPES, help=", ".join(_RECIPES))

    for command in collect, distill:
        command.add_argument("--memory", type=number, metavar="GB", help="the budget of each process (default 4)")
    for command in optimize, train, study, collect, distill, evaluate, rebuild:
        _add_hosts(command)
    for command in train, study, collect, distill, rebuild:
        command.add_argument("--out", required=True, metavar="DIR")
    for command in every:
        if command is not simulate:
            picks = "; it also picks among train's controllers" * (command in (replay, export))
            command.add_argument("--seed", type=int, metavar="S", help="default 0" + picks)
        command.add_argument("--import", dest="imports", action="append", metavar="FILE", help=_IMPORT_HELP)
        command.add_argument("--json", action="store_true", help="print one JSON object instead of a table")
    for command in control, simulate, optimize, train, study, collect, evaluate:
        _add_flow(command)
    for command in control, optimize, train, collect, evaluate:
        _add_task(command)
    return root
