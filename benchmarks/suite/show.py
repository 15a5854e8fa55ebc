"""Results as Markdown tables and as a chart."""

from suite.cases import CASES, GROUPS, RACE
from suite.contest import is_ours


def counts(outcome):
    return "seconds" in outcome and not outcome.get("wrong")


def speed_up(result):
    """The fastest right peer and its time over linkfit's, if linkfit and some peer were right."""
    right = {who: o["seconds"] for who, o in result["contenders"].items() if counts(o)}
    peers = [who for who in right if not is_ours(who)]
    if "linkfit" not in right or not peers:
        return None, None
    peer = min(peers, key=right.get)
    return peer, right[peer] / right["linkfit"]


def tables(results):
    for group, cases in GROUPS.items():
        if names := [name for name in cases if name in results]:
            yield f"## {group}"
            if group == "scaling":
                yield _table(_scaling(name, results) for name in names if CASES[name].base)
            else:
                yield _table(_headline(name, results) for name in names)
            yield _table(row for name in names for row in _details(name, results[name]))


def _table(rows):
    rows = list(rows)
    if not rows:
        return ""
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [columns, ["---"] * len(columns), *([row[c] for c in columns] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _ms(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"


def _mb(size):
    return "" if size is None else f"{size:,.0f} MB"


def _over_base(name, results, field):
    ours, base = (results[key]["contenders"]["linkfit"] for key in (name, CASES[name].base))
    return f"{ours[field] / base[field]:.2f}x" if field in ours and base.get(field) else ""


def _headline(name, results):
    case, result = CASES[name], results[name]
    (peer, ratio), ours = speed_up(result), result["contenders"]["linkfit"]
    missed = ", missed" if ratio and case.target and ratio < case.target else ""
    return {
        "case": f"`{name}`",
        "rows": f"{result['rows']:,}",
        "linkfit": "wrong" if ours.get("wrong") else _ms(ours.get("seconds")) or "failed",
        "over the fit": _over_base(name, results, "seconds") if case.base else "",
        "fastest right peer": f"{peer} {_ms(result['contenders'][peer]['seconds'])}"
        if peer
        else "",
        "speed-up": f"{ratio:.1f}x" if ratio else "",
        "target": f"{case.target:g}x{missed}" if case.target else "",
    }


def _scaling(name, results):
    return {
        "model": name.removesuffix("_10n"),
        "rows": f"{results[CASES[name].base]['rows']:,} to {results[name]['rows']:,}",
        "time": _over_base(name, results, "seconds"),
        "extra memory": _over_base(name, results, "repeat_memory_mb"),
    }


def _details(name, result):
    for who, outcome in result["contenders"].items():
        yield {
            "case": f"`{name}`",
            "contender": who,
            "best": _ms(outcome.get("seconds")),
            "CPU": _ms(outcome.get("cpu_seconds")),
            "first call": _ms(outcome.get("first_seconds")),
            "extra memory": _mb(outcome.get("memory_mb")),
            "on a repeat": _mb(outcome.get("repeat_memory_mb")),
            "error": f"{outcome['error']:.0e}" if "error" in outcome else "",
            "note": "wrong"
            if outcome.get("wrong")
            else outcome.get("failure", "").replace("|", " "),
        }


def chart(results, path):
    """Draw the race's speed-ups as bars from 1x, so that a loss points the other way."""
    from matplotlib.figure import Figure

    raced = [(name, *speed_up(results[name])) for name in RACE if name in results]
    raced = sorted((row for row in raced if row[2]), key=lambda row: row[2])
    if not raced:
        raise SystemExit("No case of the race has both linkfit's time and a peer's to chart.")
    names, peers, ratios = zip(*raced, strict=True)
    figure = Figure(figsize=(7.5, 1.2 + 0.3 * len(names)), layout="constrained")
    ax = figure.subplots()
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios]
    ax.barh(names, [ratio - 1 for ratio in ratios], 0.65, left=1, color=colours)
    for row, (peer, ratio) in enumerate(zip(peers, ratios, strict=True)):
        label = f"{ratio:.1f}×  {peer.replace('R:', 'R ').replace('_', ' ')}"
        ax.text(max(ratio, 1) * 1.04, row, label, va="center", fontsize=9)
    ax.axvline(1, color="0.3", linewidth=0.8)
    low, high = min(*ratios, 1) * 0.9, max(*ratios, 1) * 2.5
    ticks = [t for t in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100) if low <= t <= high]
    ax.set(xscale="log", xlim=(low, high), xlabel="the peer's time over linkfit's (log scale)")
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.set_title("Speed-up over the fastest peer, on simulated data", loc="left")
    ax.minorticks_off()
    ax.margins(y=0.02)
    ax.tick_params(left=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=150)
