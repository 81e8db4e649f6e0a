"""The routes."""

import time
from functools import partial

from fastapi import FastAPI, Request
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response

from .completions import Completions
from .errors import ApiError
from .exchange import CancellableResponse, read_json_body
from .metrics import Metrics
from .requests import ChatRequest, CompletionRequest
from .scheduler import Scheduler
from .settings import Settings


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(
            error.status_code, f"{error.detail}: {request.method} {request.scope['path']}", headers=error.headers
        )
    if not isinstance(error, ApiError):
        error = ApiError(500, "The server failed; its log has the cause.")
    return error.response()


def create_app(completions: Completions, scheduler: Scheduler, metrics: Metrics, settings: Settings) -> FastAPI:
    # With no schema there are no documentation pages, which would load their scripts from elsewhere.
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys([ApiError, HTTPException, Exception], explain))
    model = {"id": settings.model_name, "object": "model", "created": int(time.time()), "owned_by": "raddle"}

    @app.post("/v1/completions")
    async def complete(request: Request) -> Response:
        parsed = CompletionRequest.parse(await read_json_body(request, settings))
        return CancellableResponse(partial(completions.complete, parsed), settings)

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        parsed = ChatRequest.parse(await read_json_body(request, settings))
        return CancellableResponse(partial(completions.chat, parsed), settings)

    @app.get("/v1/models")
    async def list_models() -> Response:
        return JSONResponse({"object": "list", "data": [model]})

    @app.get("/v1/models/{name:path}")
    async def describe_model(name: str) -> Response:
        completions.check_model(name)
        return JSONResponse(model)

    @app.get("/health")
    async def health() -> Response:
        return JSONResponse({"status": "failing"}, 503) if scheduler.is_failing else JSONResponse({"status": "ok"})

    @app.get("/metrics")
    async def report_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app
