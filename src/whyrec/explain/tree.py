"""An explanation as text for a terminal."""

from rich.console import Console, Group
from rich.text import Text
from rich.tree import Tree

from whyrec.explain.answer import Explanation, Reason
from whyrec.terminal import printable


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def _add_path(branch: Tree, path: Reason) -> None:
    branch = branch.add(_text(path["text"], "bold").append(f"  weight {path['weight']:.2g}", "dim"))
    for edge, node in zip(path["edges"], path["nodes"][1:], strict=True):
        arrow = f"<-{edge['relation']}-" if edge.get("inverse") else f"-{edge['relation']}->"
        name = f"{node['count']} people" if "count" in node else node.get("name", node["id"])
        step = _text(arrow, "cyan").append(_text(f" {name}", "default"))
        if "attention" in edge:
            step.append(f"  attention {edge['attention']:.2g}", "dim")
        branch = branch.add(step)


def print_tree(answer: Explanation) -> None:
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
    shares = Tree("Score by model")
    for model, share in answer["shares"].items():
        shares.add(f"{share:+.3f}  {model}")
    name = answer["title"] or answer["item"]
    heading = _text(f"{name} for user {answer['user']}: score {answer['score']:.3f}", "bold")
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(Group(heading, _text(answer["reason"]), "", paths, "", because, "", shares))
