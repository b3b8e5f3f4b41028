"""The papers' tables and plots, as a page, as JSON and as Markdown for docs/papers.md."""

from experiments.lab import Lab, cell, markdown
from floodwall.reports.page import chart, page
from floodwall.support.files import read_json, write_json, write_text


def run(lab: Lab) -> None:
    names, reports = ("paper_a", "paper_b", "debiasing", "paper_c"), lab.root / "reports"
    papers = {name: read_json(lab.root / "build" / "experiments" / f"{name}.json") for name in names}
    trial = lab.settings.rows < 1 or lab.settings.training < 1
    write_text(
        reports / "papers.html", page("papers.html", papers=papers.values(), cell=cell, chart=chart, trial=trial)
    )
    write_json(reports / "papers.json", {name: paper["tables"] for name, paper in papers.items()})
    write_text(
        reports / "papers.md",
        "\n".join(f"## {paper['title']}\n\n{markdown(paper['tables'])}" for paper in papers.values()),
    )
