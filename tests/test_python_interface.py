"""`pagefleet.read`, and the package as a user's program sees it."""

import asyncio
import subprocess
import sys

import pytest

import pagefleet
from devstack.samples.files import CHECKOUT, encode, encrypted, pdf, text_page


def test_one_call_reads_a_file_inside_a_running_event_loop_and_leaves_nothing_behind(tmp_path, monkeypatch, capfd):
    async def as_in_a_notebook():
        return pagefleet.read("a.pdf", password="secret", pages="2-")

    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.pdf").write_bytes(encrypted(pdf(text_page(), text_page("The appeal is upheld"), text_page())))
    result = asyncio.run(as_in_a_notebook())
    assert [(page.page, page.status, page.text) for page in result.pages] == [
        (2, "ok", "The appeal is upheld"),
        (3, "blank", ""),
    ]
    assert (result.status, result.files, len(list(tmp_path.iterdir())), capfd.readouterr()) == (
        "complete",
        [],
        1,
        ("", ""),
    )
    assert pagefleet.read("a.pdf").error.code == "password_required"


def test_with_a_folder_it_writes_the_files_and_does_not_read_twice(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(text_page()))
    first, second = (pagefleet.read(tmp_path / "a.png", out=tmp_path / "out", formats=["hocr"]) for _ in range(2))
    assert (first, first.files) == (second, ["document.hocr", "document.json"])
    assert (tmp_path / "out/a.png/document.hocr").exists()


@pytest.mark.parametrize(
    ("path", "arguments", "message"),
    [
        ("missing.pdf", {}, "does not exist"),
        (CHECKOUT, {}, "is a folder"),
        (__file__, {"modle": "paddle"}, "did you mean 'model'"),
        (__file__, {"formats": ["pdf"]}, "give `out`"),
        (__file__, {"config": "missing.toml"}, "Cannot read"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(path, arguments, message):
    with pytest.raises(pagefleet.UsageError, match=message):
        pagefleet.read(path, **arguments)


def test_importing_it_loads_no_engine_and_no_http_client():
    program = "import pagefleet, sys; print({'httpx', 'numpy', 'PIL'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


HOST_PROGRAM = """
import locale, logging, os, resource, signal, socket, sys, warnings
import cv2, stamina  # Importing OpenCV changes LD_LIBRARY_PATH, and importing NumPy adds warning filters.
from PIL import Image

def global_state():
    loggers = [logging.root, *(one for one in logging.root.manager.loggerDict.values() if hasattr(one, "level"))]
    return {
        "loggers": {one.name: (one.level, one.handlers[:]) for one in loggers if one.level or one.handlers},
        "retry hooks": stamina.instrumentation.get_on_retry_hooks(),
        "environment": dict(os.environ),
        "warnings": (warnings.filters[:], warnings.showwarning),
        "Pillow": (Image.MAX_IMAGE_PIXELS, dict(Image.OPEN)),
        "OpenCV": cv2.getNumThreads(),
        "limits": [resource.getrlimit(getattr(resource, name)) for name in dir(resource) if name.startswith("RLIMIT_")],
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "process": (os.getcwd(), sys.path[:], socket.getdefaulttimeout(), locale.setlocale(locale.LC_ALL)),
    }

Image.init()
logging.getLogger("httpx").setLevel(logging.DEBUG)
stamina.instrumentation.set_on_retry_hooks([print])
before = global_state()
import pagefleet
pagefleet.Client("http://127.0.0.1:1", "key").close()
result = pagefleet.read(sys.argv[1], out=sys.argv[2], formats=["pdf", "html", "alto"])
print(result.status, result.export_errors, [name for name, now in global_state().items() if now != before[name]])
"""


def test_the_library_changes_no_global_state_of_the_host_program(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(text_page()))
    command = [sys.executable, "-c", HOST_PROGRAM, tmp_path / "a.png", tmp_path / "out"]
    assert subprocess.check_output(command, cwd=CHECKOUT, text=True) == "complete {} []\n"


def test_the_lambdas_log_no_url_and_no_retried_arguments_even_at_debug_level():
    program = """
import logging, httpx, stamina
logging.basicConfig(level=logging.DEBUG)
import lambdas.functions
httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200))).get("http://127.0.0.1/?signature=secret")
print(stamina.instrumentation.get_on_retry_hooks())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("()\n", "")


def test_a_type_checker_sees_the_options_and_the_results(tmp_path):
    (tmp_path / "user.py").write_text(
        "import pagefleet\n"
        "text: str = pagefleet.read('a.pdf', pages='1').pages[0].text\n"
        "pagefleet.Client().submit('a.pdf', max_tokens='many')\n"
        "number: int = pagefleet.Client().wait('id').status\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", tmp_path / "user.py"], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3", "4"]
