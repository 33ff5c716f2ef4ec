"""Why an item got its score: exact contributions, the paths among them, and a sentence to show."""

from whyrec.explain.answer import Explanation, Reason
from whyrec.explain.explainer import Explainer, Question
from whyrec.explain.templates import Templates, load_templates

__all__ = ["Explainer", "Explanation", "Question", "Reason", "Templates", "load_templates"]
