"""The base types of every stored schema."""

from pydantic import BaseModel, ConfigDict

Box = tuple[int, int, int, int]


class OpenModel(BaseModel):
    """Keeps unknown keys, so that an older component does not drop what a newer one wrote."""

    model_config = ConfigDict(extra="allow")
