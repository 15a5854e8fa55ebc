"""Run a case's contenders, each in a process of its own, and compare their answers."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit

from suite.cases import CASES
from suite.child import BUDGET_S, COMPILED, FIELDS, NOT_INSTALLED, SLOW_S
from suite.workloads import make

HERE = Path(__file__).resolve().parent
COMPILED_CAP_S = 300
# The most error allowed to linkfit, and to a peer. The yardstick is itself good to about 1e-5.
SLOPE_ERROR = (1e-4, 1e-3)
KKT_ERROR = (0.01, 0.25)  # as a share of lambda, at the worst lambda


def is_ours(who):
    return who.startswith("linkfit")


def contest(name, peers, seed, scale, cap):
    """The shape of the problem, and each installed contender's measurements or its failure."""
    case, outcomes = CASES[name], {}
    problem = make(case.spec, seed, scale)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for who in case.ours.split() + peers:
            if who.startswith("R:"):
                commands = _r_commands(who[2:], case, problem, folder)
            else:
                python = os.environ.get("RACE_ADELIE") if who == "adelie" else None
                words = ["-m", "suite.child", name, who, str(seed), str(scale)]
                commands = [[python or sys.executable, *words]]
            limit = COMPILED_CAP_S if who.startswith(COMPILED) else cap * case.patience
            attempts = (_attempt(command, folder, limit) for command in commands)
            if outcome := next(filter(None, attempts), None):
                outcomes[who] = outcome
    answers = {who: found.pop("answer") for who, found in outcomes.items() if "answer" in found}
    ours, theirs = KKT_ERROR if case.spec.model == "path" else SLOPE_ERROR
    for who, error in _errors(case, problem, answers).items():
        outcomes[who] |= {"error": error, "wrong": not error < (ours if is_ours(who) else theirs)}
    return {"rows": len(problem.data), "contenders": outcomes}


def _r_commands(peer, case, problem, folder):
    spec = problem.spec
    if not (folder / "data").exists():
        codes = {f: problem.data[f].astype("category").cat.codes for f in problem.factors}
        problem.data.assign(**codes).to_numpy(float).T.tofile(folder / "data")
        (folder / "columns").write_text("\n".join(problem.data.columns) + "\n")
        (folder / "formula").write_text(problem.formula + "\n")
        if spec.model == "path":
            problem.lambdas().tofile(folder / "lambdas")
    words = [peer, spec.model, spec.family, spec.link or "logit", spec.twist or "none"]
    words += [case.method or "fit", str(BUDGET_S), str(SLOW_S)]
    programs = os.environ.get("RACE_R", "Rscript").split(os.pathsep)
    return [[program, str(HERE / "peers.R"), *words] for program in programs]


def _attempt(command, folder, limit):
    """Run a contender, for `limit` seconds from when it is ready. None if it is not installed."""
    if not (program := shutil.which(command[0])):
        return None
    paths = filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")])
    with subprocess.Popen(
        [Path(program).absolute(), *command[1:]],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        said = b""
        while (line := process.stdout.readline()) and line.strip() != b"ready":
            said += line
        try:
            said += process.communicate(timeout=limit)[0]
        except subprocess.TimeoutExpired:
            process.kill()
            return {"failure": f"stopped after {limit:g} s"}
    if process.returncode == NOT_INSTALLED:
        return None
    if process.returncode:
        lines = said.decode(errors="replace").replace("Execution halted", "").strip().splitlines()
        return {"failure": "failed: " + (lines or [f"exit {process.returncode}"])[-1][:120]}
    numbers = np.fromfile(folder / "outcome")
    measured = zip(FIELDS, numbers.tolist(), strict=False)
    return {k: v for k, v in measured if np.isfinite(v)} | {"answer": numbers[len(FIELDS) :]}


def _errors(case, problem, answers):
    """A path's KKT error; otherwise the distance from the two answers that agree best."""
    if case.spec.model == "path":
        return {who: _kkt_error(problem, answer) for who, answer in answers.items()}
    if len(answers) < 2:
        return {}
    scale = 1 if case.method == "drop1" else problem.data[problem.numeric].std().to_numpy()

    def distance(a, b):
        gap = np.abs((a - b) * scale).max() / np.abs(b * scale).max()
        return float(np.nan_to_num(gap, nan=np.inf))

    def nearest(who):
        return min(distance(b, answers[who]) for other, b in answers.items() if other != who)

    # linkfit's doors agree with one another, so only a peer is a yardstick where there is one.
    best = min(answers, key=lambda who: (is_ours(who), nearest(who)))
    return {who: distance(answer, answers[best]) for who, answer in answers.items()}


def _kkt_error(problem, answer):
    """How far a lasso path is from optimal, as a share of lambda."""
    x, y, lambdas = problem.matrix(), problem.y, problem.lambdas()
    if answer.size != len(lambdas) * (x.shape[1] + 1):
        return np.inf
    coefs = answer.reshape(len(lambdas), -1).T
    eta = coefs[0] + x @ coefs[1:]
    residual = y[:, None] - (expit(eta) if problem.spec.family == "binomial" else eta)
    pull = x.T @ residual / len(y) / lambdas
    gaps = np.where(coefs[1:] == 0, np.abs(pull) - 1, np.abs(pull - np.sign(coefs[1:])))
    return float(gaps.max())
