"""The frames of this room: their columns, and what one row is."""

import polars as pl

from recrawl.tables import TIME, schema_of
from recrawl.transforms.schemas import COUNT, FLAG, KEY, TEXT

NUMBERS, TOKENS = pl.List(pl.Int32), pl.List(KEY)


def _row(**columns: pl.DataType | type[pl.DataType]) -> pl.Schema:
    return schema_of(columns)


# One row: the text of a fetch as the extractor gave it, on its way into the two tables below.
READINGS = _row(key=KEY, copy=KEY, host=TEXT, reading=TEXT)
# One row: a block that a URL has shown, once however often, under a `number` of that URL's. `said` is a token of its
# text without the `mark` that opens it, and `bare` the same without its links' queries, if it has any.
BLOCKS = _row(key=KEY, number=pl.Int32, host=TEXT, place=TEXT, role=TEXT, vital=FLAG, mark=TEXT, said=KEY, bare=KEY)
# A short block with numbers has tokens of its words (`shape`), of its prices and links (`fixed`), and of each other
# number (`values`). One that is little but links has a `link`: where the first leads, unless that is to a file.
BLOCKS |= _row(shape=KEY, fixed=KEY, values=TEXT, is_label=FLAG, link=KEY, chars=pl.Int32, text=TEXT)
# One row: a text that a URL has shown, as the `numbers` of its blocks. `words` is a token of that text alone, as the
# extractor of that `label` hashes it. If it is `named`, the user has said what its record is, and `words` decides.
COPIES = _row(key=KEY, copy=KEY, host=TEXT, words=KEY, label=TEXT, title=TEXT, noindex=FLAG, named=FLAG)
COPIES |= _row(has_text=FLAG, chars=COUNT, highest=pl.Int32, numbers=NUMBERS)
# One row: a fetch that showed a page which has copies. A 304 has no `content`.
SIGHTINGS = _row(key=KEY, fetched_at=TIME, content=KEY, extractor=KEY, copy=KEY)
# One row: a URL that has copies, and the times of its first and last sightings.
SPANS = _row(key=KEY, host=TEXT, first_at=TIME, last_at=TIME)
# One row: a sighting at which a page turned into a short `text` unlike its last, with the `words` that were new and
# any `heading` that stayed. It was next seen `again_at`, and showed that `until` it `returned` or showed another.
TURNS = _row(key=KEY, host=TEXT, fetched_at=TIME, text=KEY, noindex=FLAG, heading=KEY, words=TOKENS)
TURNS |= _row(again_at=TIME, until=TIME, returned=FLAG, wall_until=TIME)  # the last is null if it is no wall
# One row: a sighting that is a page's first, or is not just like the one before it, which was at `since`. It is
# `across` two extractors if their labels differ. `slots` are those that differed, and `outer` the places outside its
# own content at which anything did.
STEPS = _row(key=KEY, host=TEXT, fetched_at=TIME, content=KEY, copy=KEY, since=TIME, old_copy=KEY)
STEPS |= _row(rehashed=FLAG, across=FLAG, slots=TOKENS, outer=TOKENS)
# It is a change if it is `edited`; where that is null, the hashes tell. Where it opens a version of the page, `after`
# has the blocks that count, and `before` those that did. An edit has a short token of what is `counted` after it.
STEPS |= _row(wall=FLAG, edited=FLAG, before=NUMBERS, after=NUMBERS, counted=pl.UInt32)
# One row: a page's `vote` on a slot, where it is not what it `was`. See noise.py.
VOTES = _row(key=KEY, slot=KEY, fetched_at=TIME, vote=pl.Int16, was=pl.Int16)
# One row: what has been learned of a slot, a place or a text, and for what time if not for all.
LESSONS = _row(kind=TEXT, slot=KEY, since=TIME, until=TIME)

KEPT = {"blocks": BLOCKS, "copies": COPIES, "checkpoint_sightings": SIGHTINGS}  # in the record
LEARNED = {"spans": SPANS, "turns": TURNS, "steps": STEPS, "votes": VOTES, "lessons": LESSONS}
