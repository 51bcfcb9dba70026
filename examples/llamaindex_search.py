"""Searches a folder of results with LlamaIndex, and cites each answer's page and bounding box.

pagefleet ocr examples/scans --format chunks
python examples/llamaindex_search.py results "How many boxes of deeds are there?"
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from llama_index.core import SimpleKeywordTableIndex
from llama_index.core.llms import MockLLM
from llama_index.core.schema import BaseNode, TextNode

from pagefleet import Chunk


def load(results: Path) -> Iterator[TextNode]:
    """As nodes, because LlamaIndex would split documents again, and the boxes would no longer match the text."""
    for path in sorted(results.rglob("document.chunks.jsonl")):
        for chunk in map(Chunk.model_validate_json, path.read_bytes().splitlines()):
            yield TextNode(
                id_=chunk.id,
                text=chunk.text,
                metadata=chunk.model_dump(include={"name", "headings", "flagged", "sources"}),
                excluded_embed_metadata_keys=["flagged", "sources"],
                excluded_llm_metadata_keys=["sources"],
            )


def cite(node: BaseNode) -> str:
    boxes = "; ".join(f"page {source['page']} at {source['bbox']}" for source in node.metadata["sources"])
    return f"{node.metadata['name']}, {boxes}" + (" (flagged for review)" if node.metadata["flagged"] else "")


if __name__ == "__main__":
    # This index needs no account. With an embedding model, use VectorStoreIndex(nodes) in its place.
    index = SimpleKeywordTableIndex(list(load(Path(sys.argv[1]))), llm=MockLLM())
    for found in index.as_retriever(retriever_mode="simple", num_chunks_per_query=1).retrieve(sys.argv[2]):
        print(found.node.get_content(), cite(found.node), sep="\n\nSource: ")
