"""What every stored schema is built from."""

from pydantic import BaseModel, ConfigDict

Box = tuple[int, int, int, int]


class OpenModel(BaseModel):
    """Keeps the keys that it does not know, so that no hop drops what a newer one wrote."""

    model_config = ConfigDict(extra="allow")
