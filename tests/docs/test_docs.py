import re
import tomllib
from pathlib import Path

from roost.cli.app import VERBS
from roost.providers import kinds
from tests.docs import reference

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# What a reader's file already has around the lines that a page shows.
HEAD = """
schema = 1
name = "manual"
providers.google = { type = "gce", project = "my-project" }
groups.head = { roles = ["manager", "submit"], hosts = ["cm.example.org"] }
groups.servers = { roles = ["execute"], hosts = ["n1.example.org"] }
"""
GRID = """
site = "EXAMPLE-SITE"
mappings = [{ issuer = "https://issuer.example.org", user = "pilot001", vo = "physics" }]
"""


def test_the_references_are_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert not stale, "run `make docs`"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page, page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert links
    assert [(page.name, target) for page, target, _ in links if not target.exists()] == []
    assert [(page.name, a) for page, target, a in links if a and a not in anchors(target)] == []


def test_only_the_figures_name_benchmarks_and_they_name_all():
    assert [page.name for page in PAGES if "benchmarks/" in page.read_text()] == ["figures.md"]
    scripts = {path.name for path in (ROOT / "benchmarks").glob("*.py")} - {"table.py"}
    assert scripts <= set(re.findall(r"benchmarks/(\w+\.py)", (ROOT / "docs/figures.md").read_text()))


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if str(page.relative_to(ROOT)) not in PAGES[0].read_text()] == []


def test_the_files_and_verbs_that_pages_name_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    files = set(re.findall(r"\b(?:tests|benchmarks|examples)/[\w/-]+\.(?:py|sub|toml|yml|dag|sh)", text))
    assert files
    assert [name for name in files if not any(ROOT.glob(f"**/{name}" if "examples" in name else name))] == []
    assert set(re.findall(r"(?:`|\$ )roost ([a-z]+)", text)) <= {verb.split()[0] for verb in VERBS}


def laid_over(under, over):
    both = {key for key in under.keys() & over.keys() if isinstance(over[key], dict)}
    return under | over | {key: laid_over(under[key], over[key]) for key in both}


def test_every_toml_block_loads(tmp_path):
    blocks = [block for page in PAGES for block in re.findall(r"(?s)```toml\n(.*?)```", page.read_text())]
    for named in re.findall(r'"([\w/]+\.(?:conf|sh))"', "".join(blocks)):
        (tmp_path / named).parent.mkdir(exist_ok=True)
        (tmp_path / named).write_text("#!/bin/sh\n")
    assert blocks
    for shown in map(tomllib.loads, blocks):
        around = {} if "schema" in shown else tomllib.loads(HEAD)
        if "grid" in shown:
            around["grid"] = tomllib.loads(GRID)
        if "collectors" in shown.get("htcondor", {}):
            around.pop("groups", None)
        kinds.model().model_validate(laid_over(around, shown), context={"directory": tmp_path, "copies": {}})
