"""OCR at scale: every page is read whole or says why not.

The names in `__all__` are the public Python interface. Every other module is internal.
"""

from pagefleet.results import Block, DocumentResult, PageResult, Reason, TextLine

__all__ = ["Block", "DocumentResult", "PageResult", "Reason", "TextLine"]
