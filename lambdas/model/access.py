"""What each role of an API key may do, and to whose jobs. docs/security.md has the same table."""

from dataclasses import dataclass
from enum import StrEnum

from pagefleet.cloud.api_keys import Role
from pagefleet.errors import PagefleetError


class Right(StrEnum):
    """Each value completes the sentence "This key may not ..."."""

    WATCH = "see jobs, batches or fleets"
    READ = "read documents or their results"
    REVIEW = "correct, accept, redo or export a job"
    CONTROL = "pause, resume or cancel"
    SUBMIT = "submit files, or start, redo or export a batch"
    DELETE = "delete or erase"


_RIGHTS: dict[str, set[Right]] = {
    Role.FULL: set(Right),
    Role.READ_ONLY: {Right.WATCH, Right.READ},
    Role.REVIEWER: {Right.WATCH, Right.READ, Right.REVIEW},
    # An operator sees every name's jobs, and therefore none of their text.
    Role.OPERATOR: {Right.WATCH, Right.CONTROL},
}


@dataclass(frozen=True)
class Caller:
    """The API key of a request."""

    owner: str
    """The key's name. Keys with the same name share their jobs."""
    role: str
    holder: str
    """Who uses this key, which a review records as `by`. It is the key's name unless the key was made with one."""

    @property
    def sees_every_owner(self) -> bool:
        return self.role == Role.OPERATOR

    def sees(self, owner: str) -> bool:
        return owner == self.owner or self.sees_every_owner

    def may(self, right: Right) -> bool:
        """A role that only a later release knows has no rights."""
        return right in _RIGHTS.get(self.role, ())

    def require(self, right: Right) -> None:
        if not self.may(right):
            roles = " or ".join(role for role, rights in _RIGHTS.items() if right in rights)
            message = f"This key has the role {self.role}, and may not {right}. Use a key with the role {roles}."
            raise PagefleetError("forbidden", message)
