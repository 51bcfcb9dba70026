"""A job's result in the shape of Mistral's reply. A flagged page says so in its markdown, which every client shows."""

import json
import tempfile
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from lambdas.functions.mistral.extracts import Extractor, Extracts, Json, corners
from lambdas.functions.mistral.requests import OcrRequest
from lambdas.model.job import Job
from lambdas.services import Services
from pagefleet.errors import PagefleetError
from pagefleet.exports.inputs import blocks_of
from pagefleet.exports.markdown import block_markdown, blocks_markdown
from pagefleet.results.load import load_result
from pagefleet.results.spool import temporary_spool
from pagefleet.schemas.formats import RESULT_FILE
from pagefleet.schemas.jobs import RESULT_REPLACED
from pagefleet.schemas.reasons import Reason
from pagefleet.schemas.results import Block, PageResult

# Lambda returns 6 MB, in which the reply is a JSON string.
_MOST_BYTES = 6_000_000
# The reply must name one. Each page is rendered near it, and boxes are in the pixels that `dimensions` gives.
_NOMINAL_DPI = 200
_BLOCK_TYPES = {
    "SectionHeader": "title",
    "PageHeader": "header",
    "PageFooter": "footer",
    "Caption": "caption",
    "Code": "code",
    "Equation": "equation",
    "ListGroup": "list",
    "Table": "table",
    "Bibliography": "references",
}
# The job's own messages count pages from 1, and name options that this API lacks.
_MESSAGES_FOR_THIS_API = {
    "pages_out_of_range": "The file has none of `pages`, which count from 0.",
    "password_required": "The PDF is encrypted. Send it unlocked, or with its password to /v1/jobs of the main API.",
}


class OcrReply(BaseModel):
    pages: list[Json]
    model: str
    document_annotation: None = None
    usage_info: Json
    pagefleet: Json


def ocr_reply(services: Services, job: Job, request: OcrRequest) -> OcrReply:
    if job.error or job.status == "cancelled":
        error = job.error or Reason(code="cancelled", message="It was cancelled.")
        why = f"{error.code}: {_MESSAGES_FOR_THIS_API.get(error.code, error.message)}"
        raise PagefleetError("document_failed", f"The job {job.id} has no text. {why}")
    result = services.files.look_up(services.files.documents_bucket, f"{job.result_prefix}{RESULT_FILE}")
    if result is None:
        raise PagefleetError(*RESULT_REPLACED)
    pages, size, extractor = list[Json](), 0, Extractor(services.files, job.result_prefix or "", request)
    with tempfile.NamedTemporaryFile() as copy, temporary_spool() as spool:
        services.files.download(result, Path(copy.name))
        document = load_result(Path(copy.name), spool)
        for page in spool:
            pages.append(_page(page, request, extractor.of(page)))
            size += len(json.dumps(to_json(pages[-1]).decode()))
            if size > _MOST_BYTES:
                fewer = "`pages` or a lower `image_limit`" if request.wants_images else "`pages`"
                message = f"The reply would pass 6 MB. Ask for fewer {fewer}, or fetch the job {job.id} from /v1/jobs."
                raise PagefleetError("reply_too_large", message)
    shortfall = (document.export_errors | document.export_notes).get("figures")
    lacks_images = any(image["image_base64"] is None for page in pages for image in page["images"])
    return OcrReply(
        pages=pages,
        model=job.settings.model,
        usage_info={"pages_processed": len(pages), "doc_size_bytes": job.file and job.file.size},
        pagefleet={"job_id": job.id, "status": document.status} | ({"images": shortfall} if lacks_images else {}),
    )


def _page(page: PageResult, request: OcrRequest, extracts: Extracts) -> Json:
    blocks = blocks_of(page)
    wanted = {"header": request.extract_header, "footer": request.extract_footer}
    margins = {kind: [one.text for one in blocks if _type(one) == kind and wanted[kind]] for kind in wanted}
    replacements = extracts.links | {index: "" for index, block in enumerate(blocks) if wanted.get(_type(block))}
    described = (_block(block, index, extracts) for index, block in enumerate(blocks))
    return {
        "index": page.page - 1,
        "markdown": blocks_markdown(page, replacements),
        "images": list(extracts.images.values()),
        "tables": list(extracts.tables.values()),
        "dimensions": {"dpi": _NOMINAL_DPI, "width": page.width, "height": page.height} if page.width else None,
        **{kind: "\n".join(texts) or None for kind, texts in margins.items()},
        "blocks": list(filter(None, described)) if request.include_blocks else None,
        "pagefleet": page.model_dump(include={"status", "reasons", "model"}),
    }


def _type(block: Block) -> str:
    return _BLOCK_TYPES.get(block.label, "text")


def _block(block: Block, index: int, extracts: Extracts) -> Json | None:
    if block.bbox is None or not (block.text or index in extracts.images):
        return None
    described = {"type": _type(block), "content": block_markdown(block), **corners(block.bbox)}
    if image := extracts.images.get(index):
        return described | {"type": "image", "content": extracts.links[index], "image_id": image["id"]}
    if table := extracts.tables.get(index):
        return described | {"content": table["content"], "table_id": table["id"]}
    return described
