"""An explanation as text for a terminal."""

from rich.console import Console, Group
from rich.text import Text
from rich.tree import Tree

from whyrec.explain.answer import Explanation, Reason
from whyrec.terminal import printable

N_FACTS = 10


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _add_path(branch: Tree, path: Reason) -> None:
    amount = f"  adds {path['contribution']:.3f}"
    branch = branch.add(_text(path["text"], "bold").append(amount, "dim"))
    for edge, node in zip(path["edges"], path["nodes"][1:], strict=True):
        arrow = f"<-{edge['relation']}-" if edge.get("inverse") else f"-{edge['relation']}->"
        name = f"{node['count']} people" if "count" in node else node.get("name", node["id"])
        step = _text(arrow, "cyan").append(_text(f" {name}", "default"))
        if "attention" in edge:
            step.append(f"  attention {edge['attention']:.2g}", "dim")
        branch = branch.add(step)


def print_tree(answer: Explanation) -> None:
    """Print the reason, its paths and the splits of the score to standard output."""
    paths = Tree("Paths")
    if "note" in answer:
        paths.add(answer["note"])
    for path in answer["paths"]:
        _add_path(paths, path)
    because = Tree("Score by history item")
    for entry in answer["because"]:
        name = entry["title"] or entry["item"]
        because.add(_text(f"{entry['contribution']:+.3f}  {name} [{entry['feedback']}]"))
    because.add(f"{answer['rest']:+.3f}  the rest of the history")
    because.add(f"{answer['shares']['popularity']:+.3f}  popularity")
    because.add(f"{answer['shares']['base']:+.3f}  base, the same for every item")
    facts = Tree("Paths by fact")
    for fact in answer["facts"][:N_FACTS]:
        tail = fact.get("name") or fact["tail"] or "a hidden item"
        facts.add(_text(f"{fact['contribution']:+.3f}  {fact['relation']}: {tail}"))
    if others := answer["facts"][N_FACTS:]:
        facts.add(f"{sum(fact['contribution'] for fact in others):+.3f}  {len(others)} more")
    shares = Tree("Score by part")
    for part, share in answer["shares"].items():
        shares.add(f"{share:+.3f}  {part}")
    name = answer["title"] or answer["item"]
    heading = _text(f"{name} for user {answer['user']}: score {answer['score']:.3f}", "bold")
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(Group(heading, _text(answer["reason"])))
    for tree in (paths, facts, because, shares):
        if tree.children:
            console.print(Group("", tree))
