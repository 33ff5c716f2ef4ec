"""The service that most teams would write, to measure whyrec against.

    python -m benchmarks.baseline_service ARTIFACTS --port 8001 --redis-url redis://127.0.0.1

It has `def` routes with a response model, an exact FAISS index over 512 dimensions and a
synchronous Redis cache that holds JSON. Ids, titles and seen items are the bundle's. The vectors
are random, since a flat search takes the same time whatever they hold. It runs on the same uvicorn
as whyrec, with uvloop, httptools and hiredis, and like whyrec it logs each request.
"""

import json
from pathlib import Path
from typing import Annotated, Any

import faiss
import numpy as np
import typer
import uvicorn
from fastapi import FastAPI, HTTPException, Query
from pydantic import BaseModel
from redis import Redis

from whyrec.storage.versions import open_current

WIDTH = 512


class Item(BaseModel):
    item: str
    title: str | None
    score: float


class Recommendations(BaseModel):
    user: str
    items: list[Item]


def build_app(artifacts: Path, redis_url: str, cache_seconds: int) -> FastAPI:
    bundle, rng = open_current(artifacts), np.random.default_rng(0)
    item_ids, titles, histories = bundle.items.ids, bundle.titles, bundle.histories
    user_vectors = rng.standard_normal((len(bundle.users), WIDTH), np.float32)
    index = faiss.IndexFlatIP(WIDTH)
    index.add(rng.standard_normal((len(item_ids), WIDTH), np.float32))
    cache = Redis.from_url(redis_url)
    app = FastAPI()

    @app.get("/health/ready")
    def ready() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/recommend/{user}", response_model=Recommendations)
    def recommend(user: str, k: Annotated[int, Query(ge=1, le=100)] = 10) -> Any:
        key = f"baseline:{user}:{k}"
        if isinstance(cached := cache.get(key), bytes):
            return json.loads(cached)
        if (row := bundle.users.index(user)) is None:
            raise HTTPException(404, "Unknown user")
        seen = set(histories[row].items.tolist())
        scores, found = index.search(user_vectors[row : row + 1], k + len(seen))
        items = [
            {"item": item_ids[item], "title": titles[item], "score": score}
            for item, score in zip(found[0].tolist(), scores[0].tolist(), strict=True)
            if item >= 0 and item not in seen
        ]
        answer = {"user": user, "items": items[:k]}
        if cache_seconds:
            cache.set(key, json.dumps(answer), ex=cache_seconds)
        return answer

    return app


def main(
    artifacts: Path,
    port: int = 8001,
    redis_url: str = "redis://127.0.0.1",
    cache_seconds: int = 3600,
) -> None:
    uvicorn.run(build_app(artifacts, redis_url, cache_seconds), port=port)


if __name__ == "__main__":
    typer.run(main)
