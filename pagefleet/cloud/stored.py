"""For stored JSON whose keys differ from the names in the code."""

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """A field's alias is its stored name, which never changes."""

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)
