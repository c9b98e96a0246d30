"""Timing, and the tables and chart that come of it."""
import re
import statistics
import time

from harness.process import ROOT


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def race(contenders, rounds=7):
    """Each contender's median result. They take turns, after a round to warm up."""
    results = {name: [] for name in contenders}
    for round in range(rounds + 1):
        for name in list(contenders)[::1 if round % 2 else -1]:
            results[name].append(contenders[name]())
    return {name: statistics.median(values[1:]) for name, values in results.items()}


def figure(value):
    if value is None or isinstance(value, str):
        return value or ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def markdown(header, rows):
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join("| " + " | ".join(map(figure, line)) + " |" for line in lines)


class Report:
    def __init__(self):
        self.blocks = {}
        self.targets = []
        self.panels = {}

    def add(self, block, text):
        self.blocks[block] = text
        print(f"\n[{block}]\n{text}", flush=True)

    def table(self, block, columns, corner=""):
        """Columns map their title to {row name: value}."""
        names = dict.fromkeys(name for column in columns.values() for name in column)
        self.add(block, markdown([corner, *columns], [
            [name, *(column.get(name) for column in columns.values())] for name in names]))

    def target(self, what, value, least=None, most=None):
        met = value >= least if most is None else value <= most
        goal = f"≥ {least}" if most is None else f"≤ {most}"
        self.targets.append([what, goal, value, "met" if met else "missed"])

    def finish(self):
        print("\n" + markdown(["", "Target", "Measured", ""], self.targets))

    def write(self):
        page = ROOT / "docs/performance.md"
        text = page.read_text()
        for block, content in self.blocks.items():
            text, found = re.subn(f"(?s)(<!-- {block} -->\n).*?(<!-- end -->)",
                                  lambda match: f"{match[1]}\n{content}\n\n{match[2]}", text)
            assert found == 1, block
        page.write_text(text)
        self.draw(ROOT / "docs/performance.svg")

    def draw(self, path):
        from matplotlib import pyplot
        pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
        chart, panels = pyplot.subplots(1, len(self.panels), figsize=(9.6, 2.7), layout="constrained")
        for panel, (title, values) in zip(panels, self.panels.items()):
            names = sorted(values, key=values.get)
            bars = panel.barh([name.replace("`", "") for name in names],
                              [values[name] for name in names],
                              color=["#1f6fb2" if "snowflake" in name else "#a9b1ba" for name in names])
            panel.bar_label(bars, [figure(values[name]) for name in names], padding=3)
            panel.set(title=title, xticks=[], xlim=(0, 1.15 * max(values.values())))
            panel.spines[["top", "right", "bottom"]].set_visible(False)
        chart.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
