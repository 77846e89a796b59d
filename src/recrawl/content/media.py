"""The copies of what is not HTML: JSON, PDF and plain text."""

import json
import re
from collections.abc import Collection, Iterator

from recrawl.content.blocks import MAX_BLOCKS, ExtractionError, is_vital
from recrawl.content.copies import Copy
from recrawl.content.pdf import pages_of
from recrawl.transforms.content.blocks import OWN

_SENTENCE_ENDS = tuple(".:!?。")


def parsed_json(text: bytes | str) -> object:
    """As data, in which 2.0 is 2. Raises ValueError."""

    def number(written: str) -> float:
        return int(value) if (value := float(written)).is_integer() else value

    return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text, parse_float=number)


def without_keys(data: object, ignored: Collection[str], path: str = "") -> object:
    """`ignored` are paths such as `meta.took`, which pass through lists."""
    if isinstance(data, list):
        return [without_keys(item, ignored, path) for item in data]
    if not isinstance(data, dict):
        return data
    return {
        key: without_keys(each, ignored, f"{path}{key}.") for key, each in data.items() if path + key not in ignored
    }


def has_path(data: object, path: str) -> bool:
    if isinstance(data, list):
        return any(has_path(item, path) for item in data)
    return isinstance(data, dict) and any(
        key == path or (path.startswith(f"{key}.") and has_path(each, path[len(key) + 1 :]))
        for key, each in data.items()
    )


def of_json(data: object, watched: Collection[str]) -> Copy:
    """A block for each value, in the order of the keys. Its place is its path."""
    leaves = list(_leaves(data, "", ""))
    named = tuple(f"{path}." for path in watched)
    roles = "".join(OWN.upper() if is_vital(place) or f"{place}.".startswith(named) else OWN for _, place in leaves)
    return Copy([text for text, _ in leaves], [place for _, place in leaves], roles)


def _leaves(data: object, path: str, place: str) -> Iterator[tuple[str, str]]:
    if isinstance(data, dict) and data:
        for key in sorted(data):
            name = f".{key}" if re.fullmatch(r"[\w-]+", key) else f".{json.dumps(key, ensure_ascii=False)}"
            yield from _leaves(data[key], path + name, f"{place}.{key}")
    elif isinstance(data, list) and data:
        for index, item in enumerate(data):
            yield from _leaves(item, f"{path}[{index}]", place)
    else:
        line = f"- {path.removeprefix('.') or 'value'}: {json.dumps(data, ensure_ascii=False)}"
        yield line.replace("<", "\\<"), place.removeprefix(".")


def of_pdf(body: bytes) -> Copy:
    """A paragraph ends with a line that ends a sentence, or is short. A scan or a locked file has none."""
    if isinstance(pages := pages_of(body), str):
        raise ExtractionError(pages)
    paragraphs: list[str] = []
    for page in pages:
        lines = [" ".join(line.split()) for line in page.replace("\x02", "").replace("\ufffe", "").splitlines()]
        width, goes_on = max(map(len, lines), default=0), False
        for line in filter(None, lines):
            paragraphs.append(f"{paragraphs.pop()} {line}" if goes_on else line)
            goes_on = not line.endswith(_SENTENCE_ENDS) and 3 * len(line) > 2 * width
    return _of_paragraphs([each.replace("<", "\\<") for each in paragraphs])


def of_text(text: str) -> Copy:
    """It is taken to be Markdown already."""
    return _of_paragraphs(
        [each.rstrip() for each in re.split(r"\n(?:[ \t]*\n)+", text.replace("\r\n", "\n")) if each.strip()]
    )


def _of_paragraphs(paragraphs: list[str]) -> Copy:
    title = paragraphs[0].partition("\n")[0].lstrip("# ")[:200] if paragraphs else None
    return Copy(paragraphs, ["text"] * len(paragraphs), OWN * len(paragraphs), title)


def fits(copy: Copy) -> bool:
    return 0 < len(copy.texts) <= MAX_BLOCKS
