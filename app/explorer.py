"""The explorer, the API docs and the model's report: pages that all work offline."""

from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse

from whyrec.storage.bundle import REPORT, Bundle

STATIC = Path(__file__).parent / "static"
SWAGGER = Path(str(files("fastapi_swagger.resources")))
ASSETS = {path.name: path for path in [*STATIC.iterdir(), *SWAGGER.glob("swagger-ui*")]}
# Given here because the system's own table differs between machines, and modules need theirs exact.
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
NOTHING_ELSE = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
OWN_FILES = f"{NOTHING_ELSE}; script-src 'self'; connect-src 'self'; img-src 'self' data:"
PAGE_POLICY = f"{OWN_FILES}; style-src 'self'"
DOCS_POLICY = f"{OWN_FILES}; style-src 'self' 'unsafe-inline'"
REPORT_POLICY = f"{NOTHING_ELSE}; style-src 'unsafe-inline'; img-src data:; sandbox"


def _file(path: Path, policy: str) -> FileResponse:
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    return FileResponse(path, media_type=MEDIA_TYPES[path.suffix], headers=headers)


router = APIRouter(include_in_schema=False)


@router.get("/")
async def explorer() -> FileResponse:
    return _file(STATIC / "index.html", PAGE_POLICY)


@router.get("/docs")
async def docs() -> FileResponse:
    return _file(STATIC / "docs.html", DOCS_POLICY)


@router.get("/static/{name}")
async def asset(name: str) -> FileResponse:
    if name not in ASSETS or ASSETS[name].suffix not in MEDIA_TYPES:
        raise HTTPException(404, "There is no such file.")
    return _file(ASSETS[name], PAGE_POLICY)


@router.get("/report")
async def report(request: Request) -> FileResponse:
    bundle: Bundle = request.app.state.service.snapshot.catalogue.bundle
    if not (bundle.folder / REPORT).is_file():
        raise HTTPException(404, "The model that is being served has no report.")
    return _file(bundle.folder / REPORT, REPORT_POLICY)
