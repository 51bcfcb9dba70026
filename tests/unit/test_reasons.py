"""The registry of reason codes agrees with the source, and gives the answers that were released."""

import tomllib

import pytest

from devstack.samples.files import CHECKOUT
from lambdas.functions._problems import problem
from pagefleet import PagefleetError, PageResult
from pagefleet.schemas.reasons import registry, retry_may_help
from tests.support.produced_codes import produced_codes

# The files that choose a code at run time, with the codes that they choose among.
COMPUTED = {
    "pagefleet/ocr/engines/granite.py": {"list_numbers_not_read", "uneven_table"},
    "pagefleet/ocr/engines/served/reasons.py": {"empty_reply", "no_markup", "wrong_rotation"},
}
STATUSES = {
    401: {"unauthorized"},
    403: {"source_not_allowed", "forbidden"},
    404: {"not_found", "source_not_found", "no_such_format", "no_such_page"},
    409: {"not_finished", "nothing_to_redo", "idempotency_conflict", "out_taken", "review_conflict", "not_a_result"},
    410: {"result_replaced"},
    413: {"too_large", "reply_too_large"},
    415: {"unsupported_body"},
    422: {"document_failed"},
    500: {"internal_error"},
    503: {"too_many_waiting", "paused", "daily_budget"},
    504: {"wait_timed_out"},
}


def test_the_registry_has_exactly_the_codes_that_the_source_produces():
    paths = [path for name in ("pagefleet", "lambdas", "handler", "infra") for path in CHECKOUT.glob(f"{name}/**/*.py")]
    sources = {path.relative_to(CHECKOUT).as_posix(): path.read_text() for path in paths}
    codes, computed = produced_codes(sources)
    assert computed == set(COMPUTED), "Write the code as a literal, or list the file in COMPUTED."
    codes |= {code for listed in COMPUTED.values() for code in listed if f'"{code}"' in "".join(sources.values())}
    assert codes == set(registry())


@pytest.mark.parametrize(
    "source",
    [
        'Reason(message="m", code="new")',
        'class A(PagefleetError): ...\nclass B(A): ...\nraise errors.B("new", "m")',
        'NEW = "new", "m"\nraise PagefleetError(*NEW)',
        'other, code = 1, "new" if x else error.code\nReason(code=code)',
        'def warn(page, code): return Reason(code=code)\nwarn(page, "new")',
        'def parse(*, code): raise PagefleetError(code, "m")\nmodel.parse(code="new")',
        'def fail(kind: type[PagefleetError]): raise kind("new", "m")',
        'kind = PagefleetError if x else y\nkind("new", "m")',
    ],
)
def test_each_way_to_produce_a_code_is_found(source):
    assert produced_codes({"a.py": source}) == ({"new"}, set())


def test_a_code_that_cannot_be_followed_is_reported():
    assert produced_codes({"a.py": 'Reason(code=f"{step}_failed")'}) == (set(), {"a.py"})


def test_another_kind_of_code_is_ignored():
    assert produced_codes({"a.py": 'def fail(code): raise WorkerError(code)\nfail("other")'}) == (set(), set())


def test_no_code_is_registered_twice():
    groups = tomllib.loads((CHECKOUT / "pagefleet/schemas/reasons.toml").read_text())
    assert sum(map(len, groups.values())) == len(registry())


def test_only_failures_and_server_faults_are_retried():
    statuses = {"ok", "blank", "suspect", "truncated", "failed", "not_read"}
    retried = {name for name in (*registry(), *statuses, "a_later_code") if retry_may_help(["ok", name])}
    faults = {"server_unavailable", "server_dead", "server_error", "page_timeout", "damaged_prompt", "not_verified"}
    assert retried == {"failed", "not_read", "server_key_refused", *faults}


def test_each_code_has_its_released_http_status_and_retry_after():
    responses = {code: problem(PagefleetError(code, "m")) for code in (*registry(), "a_later_code")}
    expected = dict.fromkeys(responses, 400) | {code: status for status, codes in STATUSES.items() for code in codes}
    assert {code: response.status_code for code, response in responses.items()} == expected
    waits = {code: one.headers["Retry-After"] for code, one in responses.items() if "Retry-After" in one.headers}
    assert waits == {"too_many_waiting": "30", "wait_timed_out": "5", "paused": "300", "daily_budget": "3600"}


def test_a_stored_page_with_an_unknown_code_still_opens():
    stored = '{"page": 1, "status": "suspect", "model": "m", "reasons": [{"code": "a_later_code", "message": "m"}]}'
    assert PageResult.model_validate_json(stored).reasons[0].code == "a_later_code"
