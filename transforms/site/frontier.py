"""Links that lead to nothing new, as those of an endless calendar or a faceted search do.

URLs of one form are tried for as long as they bear fruit. A form has run dry once its last tries have all been barren,
and outnumber those that came before. So a trap takes about twice the requests of the real pages in it.
"""

from typing import NamedTuple

import polars as pl

from recrawl.transforms import tuning
from recrawl.transforms.cycle import Cycle
from recrawl.transforms.history.state import among
from recrawl.transforms.schemas import DRY

STARVED = "links like the one that led to it have long brought nothing new"
GIST_DIGITS = 6  # in hex, of each token in a gist: one in thirty is met twice by chance in a full sample


class Frontier(NamedTuple):
    dry: pl.DataFrame = DRY.to_frame()
    fruitful: pl.Series = pl.Series("key", [], pl.UInt64)  # the keys of the pages that were

    def starved(self) -> pl.Expr:
        """Whether each URL is to be left alone, until a trial of its form bears fruit."""
        if self.dry.is_empty():
            return pl.lit(False)
        return (
            _is_suspect(self.fruitful)
            & form().is_in(self.dry["form"].implode())
            & ~among(self.dry["trial"].drop_nulls())
        )


def form() -> pl.Expr:
    """The first folders of the `url`, and its name if that has a number or a query: `/events/2031/` is `/events/#`."""
    url = pl.col("url")
    path = url.str.extract(r"^https?://[^/]*([^?;]*)").str.strip_suffix("/").str.replace_all(r"[0-9]+", "#")
    name = pl.when(url.str.contains_any(["?", ";"])).then(path + "?").otherwise(path.str.replace(r"/[^/#]*$", "/*"))
    return pl.col("host") + name.str.replace(r"^((?:/[^/]*){3})/.*/", "$1/**/")


def find(sample: pl.DataFrame, cycle: Cycle) -> Frontier:
    col = pl.col
    if not (sample["link_only"] & sample["followed"]).any():
        return Frontier()
    urls = sample.filter("followed").with_columns(form=form()).sort("first_seen_at", "key", nulls_last=True)
    fruitful = _fruitful(urls)
    # A server's error says nothing of the page.
    tried = urls.filter((col("visits") > 0) | (col("misses") > 0) | (col("last_outcome") == "skipped"))
    place = pl.int_range(pl.len()) + 1
    forms = tried.group_by("form").agg(before=(place * among(fruitful)).max(), tries=pl.len())
    dry = forms.filter(col("tries") - col("before") >= col("before") + tuning.FEW).select("form")
    rested = cycle.now - col("last_fetched_at").max().over("form") >= tuning.REST_CYCLES * cycle.length
    waiting = urls.filter(_is_suspect(fruitful)).filter(rested.fill_null(True))
    trials = waiting.sort("last_fetched_at", "linked_at", "key").unique("form", keep="first")
    return Frontier(dry.join(trials.select("form", trial="key"), on="form", how="left"), fruitful)


def _fruitful(urls: pl.DataFrame) -> pl.Series:
    """Pages that had text of their own or have changed, and those whose links first led to such a page."""
    col, shown = pl.col, urls.filter(pl.col("visits") > 0)
    tokens = (
        col("gist").str.extract_all(f".{{{GIST_DIGITS}}}").fill_null(pl.concat_list(col("content").cast(pl.String)))
    )
    rows = shown.select("key", "host", token=tokens).explode("token").drop_nulls()
    novel = rows.filter(pl.struct("host", "token").is_first_distinct())["key"]
    # Where next to no page has a text of its own, as on a site of figures, a hash of its own has to do.
    terse = among(novel).sum().over("host") < tuning.MANY_PAGES
    original = pl.struct("host", "content").is_first_distinct()
    novel = shown.filter(among(novel) | terse & original)["key"]
    fruitful = urls.filter(among(novel) | (col("changes") > 0) | (col("visits") > 0) & col("content").is_null())["key"]
    # A redirect's target is a page in its own right, and is judged as one.
    fruitful = pl.concat([fruitful, urls.drop_nulls("moved_to").unique("moved_to", keep="first")["key"]])
    for _ in range(tuning.FEW):
        fruitful = pl.concat([fruitful, urls.filter(among(fruitful))["found_on"].drop_nulls().alias("key")]).unique()
    return fruitful


def _is_suspect(fruitful: pl.Series) -> pl.Expr:
    """Only a query can give one real page links without end, so its plain links are believed."""
    col = pl.col
    believed = col("found_on").is_in(fruitful.implode()).fill_null(True) & ~col("url").str.contains_any(["?", ";"])
    return col("link_only") & col("followed") & ~believed & ~among(fruitful)
