"""Mistral's own SDK, LiteLLM, and the requests of Open WebUI and LibreChat, through moto and a real worker."""

import base64
import io
import os
import subprocess
import sys

import httpx
import pytest
from mistralai.client import Mistral
from mistralai.client.errors import MistralError
from PIL import Image, ImageDraw, ImageFont

from devstack.samples.files import CHECKOUT, SCANS, encode, pdf, text_page

SCAN = pdf(text_page("The appeal is upheld"), text_page(), text_page("Costs are reserved"))
DATA_URL = f"data:application/pdf;base64,{base64.b64encode(SCAN).decode()}"


@pytest.fixture
def mistral(stack):
    with Mistral(api_key=stack.api_key, server_url=stack.mistral_url) as client:
        yield client


def test_the_sdk_uploads_signs_reads_and_deletes(mistral):
    file = mistral.files.upload(file={"file_name": "año.pdf", "content": SCAN}, purpose="ocr")
    url = mistral.files.get_signed_url(file_id=file.id).url
    assert (mistral.files.retrieve(file_id=file.id).filename, httpx.get(url).content) == ("año.pdf", SCAN)
    for document in ({"document_url": url}, {"file_id": file.id}, {"document_url": DATA_URL}):
        reply = mistral.ocr.process(model="mistral-ocr-latest", document=document)
        pages = [(page.index, page.markdown) for page in reply.pages]
        assert pages == [(0, "The appeal is upheld"), (1, ""), (2, "Costs are reserved")]
    assert (reply.model, reply.usage_info.pages_processed, reply.usage_info.doc_size_bytes) == ("paddle", 3, len(SCAN))
    (block,) = reply.pages[0].blocks
    assert (block.type, block.content) == ("text", "The appeal is upheld")
    assert 0 < block.top_left_x < block.bottom_right_x < reply.pages[0].dimensions.width
    assert mistral.files.delete(file_id=file.id).deleted


def test_the_sdk_gets_a_picture_and_a_table_apart(mistral):
    page = text_page(size=(1700, 2200))
    page.paste(Image.open(SCANS / "table.tif").convert("L"))
    ImageDraw.Draw(page).ellipse((400, 1300, 1100, 1900), 90)
    ImageDraw.Draw(page).text((400, 1930), "Figure 1. The seal of the court", 0, ImageFont.load_default(32))
    document = {"image_url": f"data:image/png;base64,{base64.b64encode(encode(page)).decode()}"}
    asked = {"include_image_base64": True, "table_format": "html"}
    (read,) = mistral.ocr.process(model="mistral-ocr-latest", document=document, **asked).pages
    (image,), (table,) = read.images, read.tables
    assert f"![{image.id}]({image.id})" in read.markdown
    assert f"[{table.id}]({table.id})" in read.markdown
    assert (table.format_, "<td>Deeds</td>" in table.content) == ("html", True)
    figure = Image.open(io.BytesIO(base64.b64decode(image.image_base64.partition(",")[2])))
    assert figure.getpixel((figure.width // 2, figure.height // 2)) == pytest.approx(90, abs=3)
    assert [block.image_id for block in read.blocks if block.type == "image"] == [image.id]


def test_the_sdk_gets_the_cause_of_a_refusal(mistral):
    for more, status, cause in [
        ({"document": {"document_url": "data:application/pdf;base64,bm8gc2Nhbg=="}}, 422, "unsupported_format"),
        ({"document": {"document_url": DATA_URL}, "confidence_scores_granularity": "word"}, 400, "confidence_scores"),
    ]:
        with pytest.raises(MistralError, match=cause) as refusal:
            mistral.ocr.process(model="mistral-ocr-latest", **more)
        assert refusal.value.status_code == status


def test_litellm_reads_a_scan(stack, tmp_path):
    program = """
import sys, litellm
how = {"model": "mistral/mistral-ocr-latest", "api_key": sys.argv[2]}
for base in (sys.argv[1], sys.argv[1] + "/v1"):
    reply = litellm.ocr(document={"type": "file", "file": open("a.pdf", "rb")}, pages=[2], api_base=base, **how)
    print([(page.index, page.markdown) for page in reply.pages])
"""
    (tmp_path / "a.pdf").write_bytes(SCAN)
    # A separate process, since importing LiteLLM permanently changes logging and the environment.
    offline = os.environ | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
    guard = "import sys, devstack.loopback as ours; sys.addaudithook(ours.refuse_other_addresses)"
    command = [sys.executable, "-c", guard + program, stack.mistral_url, stack.api_key]
    done = subprocess.run(
        command, cwd=tmp_path, env=offline | {"PYTHONPATH": str(CHECKOUT)}, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["[(2, 'Costs are reserved')]"] * 2, done.stderr


def test_the_requests_that_open_webui_and_librechat_make(stack):
    headers = {"authorization": f"Bearer {stack.api_key}"}
    with httpx.Client(base_url=f"{stack.mistral_url}/v1", headers=headers, timeout=180) as http:
        files = {"file": ("a.png", encode(text_page("The claim is dismissed")), "application/pdf")}
        file = http.post("/files", data={"purpose": "ocr"}, files=files).json()["id"]
        for hours, kind, more in [(1, "document_url", {}), (24, "image_url", {"image_limit": 0})]:
            document = {"type": kind, kind: http.get(f"/files/{file}/url", params={"expiry": hours}).json()["url"]}
            body = {"model": "mistral-ocr-latest", "document": document, "include_image_base64": False, **more}
            reply = http.post("/ocr", json=body)
            assert reply.headers["content-type"] == "application/json"
            assert [page["markdown"] for page in reply.json()["pages"]] == ["The claim is dismissed"]
        assert http.delete(f"/files/{file}").is_success
