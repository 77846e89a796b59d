"""Why one URL is in the plan, or is not."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import polars as pl

from recrawl.budget import Budget, describe
from recrawl.errors import RecrawlError
from recrawl.settings import Settings
from recrawl.state import content
from recrawl.steps import terms
from recrawl.store.home import Home
from recrawl.store.manifest import Manifest
from recrawl.store.outcomes import judged
from recrawl.store.parts import Keys, Parts
from recrawl.transforms.history.urls import identify
from recrawl.transforms.schemas import FACTORS
from recrawl.words import counted

ROWS_SHOWN, _DIFF_LINES = 12, 40
Row = dict[str, Any]


@dataclass(frozen=True)
class Explanation:
    url: str
    verdict: str
    sections: dict[str, dict[str, str]]
    tables: dict[str, pl.DataFrame]
    texts: dict[str, str] = field(default_factory=dict)


def explain(home: Home, given: str, as_of: datetime | None = None) -> Explanation:
    """As of the last plan or what-if or, given a time, of the plan that was then in force.

    Its factors are worked out again from that plan's settings. With no such plan, one is made for the purpose.
    """
    url, key = identify(pl.Series([given])).row(0)
    if url is None:
        raise RecrawlError(f"{given!r} is not an http or https URL")
    if as_of is None:
        return _explain(home, home.manifest, url, (key, key), None, home.settings)
    # Here, so that the usual case need not wait for them.
    from recrawl.runner import Runner
    from recrawl.steps.plan import Request, draft

    settings = terms.in_force(home.parts, as_of, home.settings)
    times = (part.last_at for part in home.parts.of("planned") if part.last_at)
    published = max((time for time in times if time <= as_of < time + settings.cycle), default=None)
    with home.changing() as change:
        change.abandoned = True
        # The budget of a published plan is what its target came to.
        then = settings.model_copy(update={"target": None}) if published else settings
        draft(home, change, Request(_budget_at(home, as_of), published or as_of), Runner(home.settings.compute), then)
        return _explain(home, change.manifest, url, (key, key), published or as_of, settings, published)


def _budget_at(home: Home, as_of: datetime) -> str | None:
    """That of the plan then in force. Before any, the setting, or else that of the first plan."""
    plans = home.scan("plan_stats").sort("as_of", maintain_order=True).collect()
    plan = plans.filter(pl.col("as_of") <= as_of).tail(1)
    if plan.is_empty() and not (home.settings.budget or home.settings.target):
        plan = plans.head(1)
    rows = plan.select("budget", "budget_unit").rows()
    return next((f"{amount:.{0 if unit == 'requests' else 6}f} {unit}" for amount, unit in rows), None)


def _explain(
    home: Home,
    manifest: Manifest,
    url: str,
    keys: Keys,
    until: datetime | None,
    settings: Settings,
    published: datetime | None = None,
) -> Explanation:
    parts = Parts(home.root, tuple(manifest.parts))
    found = _scored(manifest, parts, url, keys, until, settings, published)
    if not parts.of("steps"):
        return found
    ignored = content.ignored(parts, url.split("/")[2], until).drop("host").head(ROWS_SHOWN)
    tables = {"Ignored on this host": ignored.rename({"old": "was", "new": "became"})} if ignored.height else {}
    return replace(found, tables=found.tables | tables, texts=_latest_diff(parts, keys, until))


def _latest_diff(parts: Parts, keys: Keys, until: datetime | None) -> dict[str, str]:
    col = pl.col
    standing = ~col("seq").is_in(col("corrects").drop_nulls().implode())
    events = parts.scan("changes", keys).filter(standing, col("seen_at") <= until if until else True, kind="changed")
    last = _one(events.sort("seen_at", "seq").tail(1))
    if not last or not last["diff"]:
        return {}
    lines = last["diff"].split("\n")[2:]
    more = [f"and {counted(len(lines) - _DIFF_LINES, 'more line')}, in `changes.diff`"] * (len(lines) > _DIFF_LINES)
    return {f"Latest change, seen {last['seen_at']:%F %R} UTC": "\n".join([*lines[:_DIFF_LINES], *more])}


def _scored(
    manifest: Manifest,
    parts: Parts,
    url: str,
    keys: Keys,
    until: datetime | None,
    settings: Settings,
    published: datetime | None,
) -> Explanation:
    tables = {"Latest fetches": _fetches(parts, keys, until), "Latest signals": _signals(parts, keys, until)}
    tables = {title: rows for title, rows in tables.items() if rows.height}
    score = _one(parts.scan("scores", keys))
    if score is None:
        if _one(parts.scan("urls", keys)) is None:
            raise RecrawlError(f"{url} is not known to this home; `www.`, the scheme and a final slash all matter")
        if _one(parts.scan("links", keys)) and manifest.last_plan:
            verdict = "Not scored: only a link names it. The next plan has it if its source's links are followed."
            return Explanation(url, verdict, {}, tables)
        if until:
            return Explanation(url, f"Not known yet at {until:%F %R} UTC.", {}, tables)
        return Explanation(
            url, "Not scored yet: no plan has been made since it came in. Run `recrawl plan`.", {}, tables
        )

    budget = Budget.of_plan(manifest.last_plan)
    chosen = parts.scan("planned").filter(planned_at=published) if published else parts.scan("chosen")
    visit = _one(chosen.filter(url=url))
    host = _one(parts.scan("host_stats").filter(host=score["host"])) or {}
    as_of = datetime.fromisoformat(manifest.last_plan["as_of"])
    which = f"the plan as of {as_of:%F %R} UTC ({budget}, policy {manifest.last_plan['policy']})"
    if visit:
        verdict = f"Rank {visit['rank']:,} of {which}, in lane {visit['lane']}: {visit['reason']}."
        score |= {name: visit[name] for name in ("priority", "expected_cost")}
    elif published and _one(parts.scan("chosen").filter(url=url)):
        verdict = f"Not in {which}. It would be, had that plan known the rows that were ingested later."
    else:
        verdict = f"Not in {which}: {_why_not(score, host, chosen, settings.min_gain)}."
    sections = {"Page": _page(score), "Estimate": _estimate(score), "Score": _factors(score, host, budget, visit)}
    return Explanation(url, verdict, sections, tables)


def _why_not(score: Row, host: Row, chosen: pl.LazyFrame, min_gain: float) -> str:
    if score["held"]:
        return str(score["held"]) + (f", to {score['moved_to']}" if score["moved_to"] else "")
    if score.get("arm") == "control":
        return "it is in the pilot's control group, so only audits visit it"
    if score["on_record"]:
        return f"{score['source']} is the record of it, so only audits visit it"
    if score["gain"] < min_gain:
        return f"its gain is below min_gain ({min_gain:g})"
    if host.get("cap") is not None and host["planned"] >= host["cap"]:
        return f"its host may have {counted(host['cap'], 'visit')}, and other pages took them"
    lane = "refresh" if score["visits"] else "discovery"
    lowest = chosen.filter(lane=lane).select(pl.col("priority").min()).collect().item()
    if lowest is None or lowest < score["priority"]:
        return "the budget did not reach it"
    return f"its priority is {score['priority']:.3g}, and the budget ran out at {lowest:.3g} in lane {lane}"


def _page(score: Row) -> dict[str, str]:
    facts = {
        "state": score["state"],
        "page type": score["page_type"],
        "tier": score["tier"],
        "history": ", ".join(
            map(counted, (score["fetches"], score["visits"], score["changes"]), ("fetch", "visit", "change"))
        ),
        "last visit": score["age_days"] is not None and f"{_span(score['age_days'])} before the plan",
        "304 ratio": score["ratio_304"] is not None and f"{score['ratio_304']:.0%}",
        "maximum age": score["deadline"] is not None and f"reached in {max(score['deadline'], 0):.1f} cycles",
    }
    return {label: text for label, text in facts.items() if text}


def _estimate(score: Row) -> dict[str, str]:
    rate = f"{score['change_rate']:.3g} a day (90% interval {score['rate_low']:.3g} to {score['rate_high']:.3g})"
    facts = {
        "change rate": f"{rate}, or once in {_span(1 / score['change_rate'])}",
        "evidence": score["on_peers"] and "none of its own: it is ranked on its peers alone",
        "signal": score["signal"] and f"{score['signal']}, says {score['signal_source']}",
        **{
            name.replace("_", " "): f"{score[name]:<10.3g}{label}"
            for name, label in FACTORS.items()
            if score[name] is not None and score["visits"]  # with no copy, the hazard is only a convention
        },
        "p changed": f"{score['p_changed']:.1%}",
        "revisit": score["revisit_hours"] and f"this budget affords a visit every {_span(score['revisit_hours'] / 24)}",
    }
    return {label: text for label, text in facts.items() if text}


def _factors(score: Row, host: Row, budget: Budget, visit: Row | None) -> dict[str, str]:
    cost = describe(score["expected_cost"], budget.unit)
    if score["page_bytes"] is not None:
        cost += f": {describe(score['page_bytes'], 'bytes')} in full, with a {score['p_304']:.0%} chance of a 304"
    sent = [visit[name] for name in ("if_none_match", "if_modified_since") if visit[name]] if visit else []
    return {
        "value": f"{score['value']:g}",
        "× gain": f"{score['gain']:.4g}, for {score['objective']}, with a {score['chance']:.0%} chance of success",
        "× host health": f"{score['health']:.3g}",
        "÷ expected cost": cost,
        "= priority": f"{score['priority']:.4g}",
        "validators": f"{host.get('validators', 'untested')} on this host"
        + (f"; sends {' and '.join(sent)}" if sent else ""),
    }


def _fetches(parts: Parts, keys: Keys, until: datetime | None) -> pl.DataFrame:
    fetches = judged(parts, keys)
    fetches = fetches.filter(pl.col("fetched_at") <= until) if until else fetches
    if fetches.is_empty():
        return fetches
    rows = fetches.select(
        pl.col("fetched_at").dt.strftime("%F %R"),
        "status",
        "outcome",
        pl.col("content_hash").str.head(12),
        "etag",
        "bytes",
        "error",
    )
    return _filled(rows.tail(ROWS_SHOWN))


def _signals(parts: Parts, keys: Keys, until: datetime | None) -> pl.DataFrame:
    known = parts.scan("recent_signals", keys).filter(pl.col("seen_at") <= until if until else True)
    rows = known.sort("seen_at", "source").tail(ROWS_SHOWN).collect()
    return _filled(rows.drop("key").with_columns(pl.col("seen_at", "lastmod").dt.strftime("%F %R")))


def _filled(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(column.name for column in rows if column.null_count() < rows.height)


def _one(rows: pl.LazyFrame) -> Row | None:
    return next(rows.collect().iter_rows(named=True), None)


def _span(days: float) -> str:
    return f"{days:,.0f} days" if days >= 10 else f"{days:.1f} days" if days >= 2 else f"{days * 24:.1f} hours"
