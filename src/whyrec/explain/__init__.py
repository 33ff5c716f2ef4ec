"""Why an item got its score: exact contributions, and paths from the items that contribute most."""

from whyrec.explain.answer import Explanation, Reason
from whyrec.explain.explainer import Explainer, Question
from whyrec.explain.templates import Templates, load_templates

__all__ = ["Explainer", "Explanation", "Question", "Reason", "Templates", "load_templates"]
