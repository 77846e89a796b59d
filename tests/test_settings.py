import re
from datetime import timedelta
from importlib.resources import files

import polars as pl
import pytest

from recrawl import Planner, RecrawlError, Settings
from recrawl.budget import Budget
from recrawl.settings import load_settings


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("500", Budget(500)),
        ("1,500 requests", Budget(1500)),
        (2e3, Budget(2000)),
        ("2GB", Budget(2e9, "bytes")),
        ("1.5 mib", Budget(1.5 * 2**20, "bytes")),
        ("5_000Credits", Budget(5000, "credits")),
    ],
)
def test_budgets(text, budget):
    assert Budget.parse(text) == budget


@pytest.mark.parametrize("text", ["", "-5", "nan", "1.5", "1.000", "1,5GB", "5k", "9" * 400, "$5"])
def test_what_is_not_a_budget(text):
    with pytest.raises(RecrawlError):
        Budget.parse(text)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"budjet": 5}, "did you mean 'budget'"),
        ({"reserves": {"audits": 0.1}}, "reserves: unknown setting 'audits': did you mean 'audit'"),
        ({"hash_columns": ["price"]}, "did you mean 'ingest.hash_columns'"),
        ({"reserves": {"audit": 0.95}}, "more than the whole budget"),
        ({"cycle": 24}, "a number and a unit"),
        ({"cycle": "5s"}, "at least a minute"),
        ({"objective": "fresh"}, "'freshness' or 'changes'"),
        ({"tiers": {"gold": {}}, "rules": [{"match": "*", "tier": "gols"}]}, "did you mean 'gold'"),
        ({"sources": ["a.xml", {"url": "a.xml"}]}, "sources: a.xml is set twice"),
        ({"hosts": {"https://a.example/": {}}}, "not a host name"),
        ({"hosts": {"a;b&c.example": {}}}, "not a host name"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(RecrawlError, match=re.escape(message)):
        Settings(**settings)


def test_the_template_is_valid_with_every_line_switched_on(tmp_path):
    template = files("recrawl.settings").joinpath("template.toml").read_text()
    (tmp_path / "on.toml").write_text(re.sub(r"(?m)^# (?=\[|\w+ =)", "", template))
    assert load_settings(tmp_path / "on.toml").tiers["bestsellers"].max_age == timedelta(days=3)


def test_a_file_as_notepad_saves_it(tmp_path):
    (tmp_path / "s.toml").write_bytes('budget = "2 GB"\r\ncycle = "6 Hours"\r\n'.encode("utf-8-sig"))
    assert load_settings(tmp_path / "s.toml") == Settings(budget="2GB", cycle=timedelta(hours=6))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("budget = 2GB", 'line 1, column 11); text needs plain quotes, as in budget = "2GB"'),
        ("budget = “2GB”", "text needs plain quotes"),
        (r'[ingest]|fetches = ["C:\Users\logs"]', "in single quotes"),
        (r'[ingest]|fetches = ["logs\new"]', "in single quotes"),
        (r'sources = ["saved\tools.html"]', "in single quotes"),
        ("[ingest]|budget = 5", "ingest: budget belongs at the top of the file"),
        ('[sources]|url = "a.xml"', "head each entry with [[sources]]"),
        ('[[sources]]|url = "a.xml"|[[sources]]|items = "li"', "sources (number 2).url: is required"),
        ("[[tiers]]|value = 2", "single brackets"),
        ("[tiers.Gold]|[tiers.gold]", "gold is set twice"),
        ('[hosts.shop.example]|delay = "1s"', "a name with dots needs quotes"),
        ('[http.host_headers."shop.example:443"]|A = "b"', "default port"),
        ('[[rules]]|match = "^/p/.*$"', "only * has a special meaning"),
        ('[fetch]|max_body = "5credits"', "not a size"),
        ("self = 1", "unknown setting 'self'"),
    ],
)
def test_slips_in_the_file_come_with_their_remedy(tmp_path, lines, message):
    (tmp_path / "s.toml").write_text(lines.replace("|", "\n"), encoding="utf-8")
    with pytest.raises(RecrawlError, match=re.escape(message)):
        load_settings(tmp_path / "s.toml")


def test_a_pattern_may_be_typed_as_a_browser_shows_it():
    planner = Planner(Settings(rules=[{"match": "/café/*", "exclude": True}]))
    planner.observe(pages=pl.DataFrame({"url": ["https://a.example/café/1", "https://a.example/tea/1"]}))
    assert planner.plan(budget=5)["url"].to_list() == ["https://a.example/tea/1"]


def test_a_host_is_named_as_its_urls_spell_it():
    settings = Settings(hosts={"Bücher.example": {"max_visits": 3}})
    assert settings.for_host("xn--bcher-kva.example").max_visits == 3
