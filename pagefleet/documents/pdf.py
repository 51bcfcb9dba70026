"""Copying single pages out of a PDF, without rendering them."""

import mmap
from pathlib import Path

import pikepdf

from pagefleet.documents.images import check_pixels
from pagefleet.documents.page_copy import PageCopier, saved
from pagefleet.errors import DocumentError, PageError, damage_as

_ADVICE = "Get a fresh copy, or open it in a PDF viewer and save it again."


class PdfDocument:
    def __init__(self, path: Path, password: str | None, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self.path, self.password = path, password
        self._pdf = open_pdf(path, password)
        try:
            with damage_as(DocumentError, f"The PDF's list of pages is damaged. {_ADVICE}"):
                self._pages, self._copier = list(self._pdf.pages), PageCopier(self._pdf)
                self.page_count = len(self._pages)
                self._check_complete(path)
                _check_pages_hold_the_content(self._pdf)
        except DocumentError:
            self.close()
            raise

    def _check_complete(self, path: Path) -> None:
        """qpdf repairs a file by leaving out what it cannot find, and lost pages must not go unnoticed."""
        warnings = self._pdf.get_warnings()
        self._repaired = bool(warnings)
        if self._repaired and _ends_inside_an_object(path):
            raise DocumentError(
                "corrupt_file", "The PDF is cut short, as by an unfinished download or copy. Get it again."
            )
        if any("Pages tree includes non-dictionary" in warning for warning in warnings):
            raise DocumentError("corrupt_file", f"Some of the PDF's pages are missing from the file. {_ADVICE}")
        if self.page_count == 0:
            raise DocumentError("corrupt_file", f"The PDF has no pages. {_ADVICE}")

    def page_file(self, number: int) -> bytes:
        with (
            damage_as(PageError, f"This page of the PDF is damaged. {_ADVICE}"),
            self._copier.copy(self._pages[number - 1]) as single,
        ):
            if _has_lost_content(single.pages[0], self._repaired):
                raise PageError("corrupt_file", f"Part of this page is missing from the PDF. {_ADVICE}")
            _check_images(single.pages[0].obj, self._max_pixels)
            return saved(single)

    def close(self) -> None:
        self._pdf.close()


def open_pdf(path: Path, password: str | None) -> pikepdf.Pdf:
    with damage_as(DocumentError, f"The PDF is damaged beyond repair. {_ADVICE}"):
        # One password may serve a whole folder, in which some files open without any.
        for candidate in dict.fromkeys(("", password or "")):
            try:
                return pikepdf.open(path, password=candidate)
            except pikepdf.PasswordError:
                continue
            except pikepdf.PdfError as error:
                if "unsupported encryption" not in str(error).lower():
                    raise
                message = "The PDF is locked with a certificate or a rights system. Send an unlocked copy."
                raise DocumentError("unsupported_format", message) from None
    if password:
        raise DocumentError("password_required", "The password does not open this PDF. Check it and try again.")
    raise DocumentError(
        "password_required", "The PDF is encrypted. Give its password (--password, or options.password)."
    )


def _check_pages_hold_the_content(pdf: pikepdf.Pdf) -> None:
    """Portfolios and XFA forms show only a note that asks for Adobe's viewer. Reading it would look like success."""
    if "/Collection" in pdf.Root and len(pdf.attachments):
        message = "The PDF is a portfolio, whose documents are attachments. Save each one and send those."
        raise DocumentError("unsupported_format", message)
    if pdf.Root.get("/NeedsRendering", False):
        message = "The PDF is a dynamic XFA form, which only Adobe's viewer can show. Print it to PDF there."
        raise DocumentError("unsupported_format", message)


def _ends_inside_an_object(path: Path) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.rfind(b" obj") > data.rfind(b"endobj")


def _check_images(page: pikepdf.Object, max_pixels: int) -> None:
    """An image's size is in its dictionary, so one that would expand hugely is refused without decoding it."""
    pending: list[object] = [page]
    seen: set[object] = set()
    while pending:
        part = pending.pop()
        if not isinstance(part, pikepdf.Dictionary | pikepdf.Stream) or part.objgen in seen:
            continue
        seen.add(part.objgen if part.is_indirect else None)
        width, height = part.get("/Width"), part.get("/Height")
        if isinstance(width, int) and isinstance(height, int):
            check_pixels(width, height, max_pixels, PageError)
        resources = part.get("/Resources")
        xobjects = resources.get("/XObject") if isinstance(resources, pikepdf.Dictionary) else None
        pending += [
            *(xobjects.values() if isinstance(xobjects, pikepdf.Dictionary) else ()),
            part.get("/SMask"),
            part.get("/Mask"),
        ]


def _has_lost_content(page: pikepdf.Page, repaired: bool) -> bool:
    """A renderer silently skips a missing image, and the page would then look blank."""
    if "/Contents" not in page.obj:
        return repaired and "/Annots" not in page.obj
    resources = page.obj.get("/Resources", pikepdf.Dictionary())
    available = resources.get("/XObject", pikepdf.Dictionary())
    used = (str(name) for instruction in pikepdf.parse_content_stream(page, "Do") for name in instruction.operands)
    return any(available.get(name) is None for name in used)
