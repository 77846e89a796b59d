"""A small simulated crawl of a shop, its documentation and three neighbours, for `recrawl demo` and the tutorial."""

from recrawl.data_samples.home import edit_sites, make_home

__all__ = ["edit_sites", "make_home"]
