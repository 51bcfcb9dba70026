"""The parsers that we wrote, on any input."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from devstack.samples.prose import WORDS
from devstack.simulation.vllm import div
from pagefleet.config import Config, FleetConfig, ModelConfig, load_config, parse_config
from pagefleet.errors import UsageError
from pagefleet.ocr.engines import surya
from pagefleet.ocr.engines.served.loops import find_loop
from pagefleet.ocr.engines.served.stream import Reply
from pagefleet.schemas.options import Options
from pagefleet.schemas.page_ranges import format_ranges, select_pages

settings.register_profile("steady", deadline=None, derandomize=True, database=None, max_examples=200)
settings.load_profile("steady")

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12)


def tables_of(keys, values=SCALARS):
    names = st.sampled_from(sorted(keys))
    return st.recursive(values, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=4))


@given(st.sets(st.integers(1, 300), min_size=1))
def test_page_ranges_survive_formatting_and_parsing(numbers):
    assert select_pages(format_ranges(sorted(numbers)), 300) == sorted(numbers)


@given(st.text("0123456789-–, ", max_size=20) | st.text(max_size=8), st.integers(0, 50))
def test_any_selection_is_refused_or_gives_pages_that_exist_once_each(text, count):
    try:
        selection = Options.parse({"pages": text}, code="wrong", origin="test").pages
    except UsageError:
        return
    pages = select_pages(selection, count)
    assert pages == sorted(set(pages) & set(range(1, count + 1)))


WRAPPERS = [
    "<p>{}</p>",
    "<h2>{}</h2>",
    "<table><tr><td>{}</td></tr></table>",
    "<div><b>{}</b></div>",
    "<ul><li>{}</ul>",
]
BLOCKS = st.tuples(
    st.sampled_from(["Text", "Table", "Complex-Block", "Unheard-Of"]),
    st.sampled_from(WRAPPERS),
    st.lists(st.sampled_from([*WORDS, "&amp;", "a&lt;b"]), min_size=1, max_size=4).map(" ".join),
)


@settings(max_examples=25)
@given(st.lists(BLOCKS, min_size=1, max_size=3))
def test_a_reply_cut_at_any_character_keeps_its_text_so_far_and_adds_none(blocks):
    reply = "".join(div(wrapper.format(words), label=label) for label, wrapper, words in blocks)
    parse = surya.adapter().parse_page

    def letters(text):
        return "".join("".join(block.text.split()) for block, _ in parse(text, 100, 100).blocks)

    whole, before = letters(reply), ""
    assert not parse(reply, 100, 100).malformed
    for cut in range(len(reply) + 1):
        so_far = letters(reply[:cut])
        assert whole.startswith(so_far), reply[:cut]
        assert so_far.startswith(before), reply[:cut]
        before = so_far


@given(
    st.lists(
        st.sampled_from(['<div data-bbox="', "1 2 3 4", "nan", '" data-label="Text">', "</div>", "<", "[", "&#", "è"])
    )
)
def test_any_reply_gives_boxes_on_the_page_and_a_loop_within_it(parts):
    reply, adapter = "".join(parts), surya.adapter()
    boxes = [block.bbox for block, _ in adapter.parse_page(reply, 100, 50).blocks]
    boxes += [region.bbox for region in adapter.block_mode.parse_layout(reply, 100, 50)]
    assert all(0 <= x0 <= x1 <= 100 and 0 <= y0 <= y1 <= 50 for x0, y0, x1, y1 in filter(None, boxes))
    assert 0 <= (find_loop(reply * 40, cut=True) or 0) <= 40 * len(reply)


CHUNK_KEYS = "choices delta content logprobs logprob token usage prompt_tokens completion_tokens error"


@given(tables_of(CHUNK_KEYS.split()))
def test_any_stream_event_is_accepted_or_raises_value_error(chunk):
    reply = Reply()
    with suppress(ValueError):
        reply.add_line(f"data: {json.dumps(chunk)}".encode())
    assert len(reply.text) == reply.characters


NAMES = {*Config.model_fields, *ModelConfig.model_fields, *FleetConfig.model_fields, "surya", "prefixes", "options"}
VALUES = SCALARS | st.sampled_from(["surya", "paddle", "http://[", "s3://bucket/"])


@settings(max_examples=600)
@given(tables_of(NAMES, VALUES) | tables_of(NAMES, VALUES).map(lambda model: {"models": {"surya": model}}))
def test_any_configuration_raises_a_usage_error_or_survives_a_json_round_trip(data):
    try:
        config = parse_config(data)
    except UsageError:
        return
    assert parse_config(json.loads(config.model_dump_json(exclude_unset=True))) == config
    assert config.settings_for(Options()).model == config.default_model


@given(st.binary(max_size=30) | st.text("[]=\"'.\n#modelsctx1 \\u", max_size=30).map(str.encode))
def test_any_file_is_a_configuration_or_a_named_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_bytes(content)
    try:
        said = load_config(path).stage
    except UsageError as error:
        said = error.message
    assert said == "prod" or str(path) in said
