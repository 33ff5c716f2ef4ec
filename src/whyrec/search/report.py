"""What indexing chose and measured, as a bundle stores it."""

from pydantic import BaseModel, ConfigDict, Field

REPORT, DEEP_PLAN = "search.json", "deep_route.json"
ITEM_INDEX, USER_INDEX = "items.faiss", "users.faiss"
HEAD, DEEP = 20, 100
"""How far down a list the candidates of the usual plans are trusted, and the deep plan's."""


class RetrievalPlan(BaseModel):
    """How many candidates to take from each source, for histories from some length up."""

    model_config = ConfigDict(extra="forbid")

    min_length: int = 0
    n_indexed: int
    n_shortlisted: int
    agreement: float = Field(
        default=1, description="Past this overlap of a history's shortlists, the index is skipped."
    )
    n_agreed: int = Field(default=0, description="How many to take from the shortlists then.")
    recall: float = Field(default=0, description="The measured share of the exact top 10.")

    @property
    def is_scan(self) -> bool:
        return not self.n_indexed + self.n_shortlisted


SCAN = RetrievalPlan(n_indexed=0, n_shortlisted=0, recall=1)


class SearchReport(BaseModel):
    """`search.json`: what indexing chose, and what it measured."""

    model_config = ConfigDict(extra="forbid", validate_by_name=True, serialize_by_alias=True)

    item_index: str = Field(description="`Flat`, or a FAISS factory string after a projection.")
    user_index: str
    head: int = Field(default=HEAD, description="How far down a list candidates are trusted.")
    plans: list[RetrievalPlan] = Field(
        default=[], alias="routes", description="By history length. Empty for a flat index."
    )
    wide_plan: RetrievalPlan | None = Field(
        default=None, alias="wide_route", description="For dislikes and added items."
    )
    precomputed_recall: float = Field(
        default=1,
        alias="stored_recall",
        description="The precomputed lists' share of the exact top 10.",
    )
    audience_candidates: int = Field(
        default=0, description="How many users each source puts forward."
    )
    audience_recall: float = 1
