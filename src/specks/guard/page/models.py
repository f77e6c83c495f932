"""The API for a product's models. It can load only the files that the station file names."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response

from specks.guard import page_downloads
from specks.guard.entries import ProductFilter
from specks.guard.models import LoadedModel
from specks.guard.products import Product
from specks.guard.station import GuardStation
from specks.web.downloads import ProcessDownload
from specks.web.server import as_json


def _model(model: LoadedModel) -> dict[str, Any]:
    return {
        "name": model.name,
        "sha256": model.sha256,
        "threshold": model.inspector.threshold,
        "loaded_at": model.loaded_at,
    }


def routes(station: GuardStation) -> APIRouter:
    api, products = APIRouter(), station.products

    def described(product: Product) -> dict[str, Any]:
        active, shadow = product.active, product.shadow
        key = product.number, active.sha256, shadow.sha256 if shadow else ""
        pairs = dict(station.history.comparisons.get(key, {}))
        return {
            "number": product.number,
            "name": product.name,
            "is_current": product is products.current,
            "file": str(product.file),
            "shadow_file": str(product.shadow_file),
            "active": _model(active),
            "shadow": shadow and _model(shadow),
            "error": product.error,
            "comparison": {" ".join(verdicts): count for verdicts, count in pairs.items()},
        }

    @api.get("/products")
    async def listed() -> Response:
        return as_json(list(map(described, products)))

    @api.post("/products/{number}/load")
    def load(number: int, as_shadow: bool = False) -> bool:
        products.load(number, as_shadow=as_shadow)
        return True

    @api.post("/products/{number}/promote")
    def promote(number: int, sha256: str) -> bool:
        """A page names the shadow that it showed, so that it promotes none that nobody judged."""
        if (shadow := products[number].shadow) is None or shadow.sha256 != sha256:
            raise HTTPException(409, "the shadow has changed meanwhile")
        products.promote(number)
        return True

    @api.post("/products/{number}/drop")
    def drop(number: int) -> bool:
        products.drop_shadow(number)
        return True

    @api.get("/reviewed.zip")
    async def training_set(product: int | None = None) -> Response:
        own = products.current if product is None else products[product]
        return ProcessDownload(
            "reviewed.zip",
            page_downloads.training_set,
            station.recorder.database.folder,
            own.active.inspector.detector.class_names,
            ProductFilter([own.number], own.active.sha256),
        )

    return api
