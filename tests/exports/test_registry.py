from pagefleet.exports.registry import WRITERS
from pagefleet.schemas.formats import FILE_NAMES


def test_every_format_has_a_writer_in_the_order_of_writing():
    assert [*WRITERS, "json"] == list(FILE_NAMES)
