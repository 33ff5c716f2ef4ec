"""`whyrec versions`: list the trained models, switch between them and remove old ones."""

from typing import Annotated

import typer

from whyrec import remote

app = typer.Typer(name="versions", help="List the trained models, roll back, or remove old ones.")

Artifacts = Annotated[
    str | None,
    typer.Option(metavar="DIR", help="The folder of trained models.  [default: artifacts]"),
]


@app.callback(invoke_without_command=True)
def versions(context: typer.Context, artifacts: Artifacts = None) -> None:
    context.obj = artifacts or "artifacts"
    if context.invoked_subcommand is None:
        list_(context)


@app.command("list")
def list_(
    context: typer.Context,
    artifacts: Artifacts = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the versions, oldest first. A star marks the one that serves."""
    import orjson

    from whyrec.storage.metrics import RULE_NAMES, ndcg_beside, strongest_rule
    from whyrec.storage.versions import list_versions
    from whyrec.terminal import table

    with remote.for_managing(artifacts or context.obj) as folder:
        listed = list_versions(folder)
    if as_json:
        shown = {"created", "recipe", "counts", "metrics", "promotion"}
        entries = [
            {"version": version, "current": is_current, "readable": manifest is not None}
            | {"status": status}
            | (manifest.model_dump(mode="json", include=shown) if manifest else {})
            for version, is_current, manifest, status in listed
        ]
        typer.echo(orjson.dumps(entries, option=orjson.OPT_INDENT_2))
        return
    counts = "users", "items", "interactions"
    rows = []
    for version, is_current, manifest, status in listed:
        row = ["*" * is_current, version, status]
        if manifest:
            row += [manifest.recipe, *(f"{manifest.counts.get(name, 0):,}" for name in counts)]
            rule = strongest_rule(manifest.metrics, "test")
            figures = ndcg_beside(manifest.metrics, "test", rule)
            row += [*(f"{x:.4f}" for x in figures), RULE_NAMES[rule]] if figures else ["-"] * 3
        rows.append(row)
    header = ["", "version", "status", "recipe", *counts, "NDCG@20", "rule", ""]
    typer.echo(table(header, rows, "<<<<>>>>><"))


@app.command()
def use(
    context: typer.Context,
    version: Annotated[str, typer.Argument(help="A version from `whyrec versions list`.")],
    artifacts: Artifacts = None,
) -> None:
    """Verify a version and serve it. Running services follow by themselves."""
    from whyrec.storage import versions

    with remote.for_managing(artifacts or context.obj, version) as folder:
        versions.use(folder, version)
    typer.echo(f"Now serving {version}.")


@app.command()
def prune(
    context: typer.Context,
    keep: Annotated[
        int, typer.Option(min=0, help="How many others to keep, accepted ones first.")
    ] = 3,
    artifacts: Artifacts = None,
) -> None:
    """Remove old versions, any that hold a deleted user, and what killed runs left."""
    from whyrec.live.erasure import versions_with_deleted_users
    from whyrec.storage import versions

    # Pruning verifies the current version, so from a URL it needs a copy of that whole version.
    with remote.for_managing(artifacts or context.obj) as folder:
        current = versions.pointed_at(folder)
    with remote.for_managing(artifacts or context.obj, current) as folder:
        erase = versions_with_deleted_users(folder)
        removed = versions.prune(folder, keep, erase)
    lines = [
        f"Removed {name}{', from before a user was deleted' * (name in erase)}" for name in removed
    ]
    typer.echo("\n".join(lines) or "Nothing to remove.")
