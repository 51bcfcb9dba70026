"""Searches a folder of results with LangChain, and cites each answer's page and bounding box.

pagefleet ocr examples/scans --format chunks
python examples/langchain_search.py results "How many boxes of deeds are there?"
"""

import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.vectorstores import InMemoryVectorStore

from pagefleet import Chunk


def load(results: Path) -> Iterator[Document]:
    for path in sorted(results.rglob("document.chunks.jsonl")):
        for chunk in map(Chunk.model_validate_json, path.read_bytes().splitlines()):
            metadata = chunk.model_dump(include={"name", "headings", "flagged", "sources"})
            # With its headings, a chunk from the middle of a section is found by the section's subject too.
            yield Document(f"{' > '.join(chunk.headings)}\n\n{chunk.text}".lstrip(), id=chunk.id, metadata=metadata)


def cite(document: Document) -> str:
    boxes = "; ".join(f"page {source['page']} at {source['bbox']}" for source in document.metadata["sources"])
    return f"{document.metadata['name']}, {boxes}" + (" (flagged for review)" if document.metadata["flagged"] else "")


class HashedWords(Embeddings):
    """Lets the example run with no account. Use a real embedding model in its place."""

    def embed_query(self, text: str) -> list[float]:
        slots = {zlib.crc32(word.encode()) % 4096 for word in re.findall(r"\w+|$", text.lower())}
        return [float(slot in slots) for slot in range(4096)]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]


if __name__ == "__main__":
    store = InMemoryVectorStore.from_documents(list(load(Path(sys.argv[1]))), HashedWords())
    for found in store.similarity_search(sys.argv[2], k=1):
        print(found.page_content, cite(found), sep="\n\nSource: ")
