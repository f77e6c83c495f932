"""What every open page asks several times a second. None of it touches the disk."""

from fastapi import APIRouter, Response

from specks.guard.entries import brief
from specks.guard.station import GuardStation
from specks.web.server import as_json


def _trouble(station: GuardStation) -> str | None:
    if not station.handshake.is_linked:
        return "there is no link to the PLC"
    if not station.handshake.is_beating:
        return "the inspection loop has stopped"
    return trouble.cause if (trouble := station.trouble()) else None


def routes(station: GuardStation) -> APIRouter:
    api, settings, history = APIRouter(), station.settings, station.history
    # A server cannot tell a PLC that is silent from one that is gone.
    polls_plc = bool(settings.requests_from == "plc" and settings.plc and settings.plc.connect)

    @api.get("/state")
    async def state() -> Response:
        latest, product = history.latest, station.products.current
        content = {
            "registers": station.handshake.status()._asdict(),
            "trouble": _trouble(station),
            "is_linked": station.handshake.is_linked if polls_plc else None,
            "latest": latest and brief(latest.entry),
            "alarms": station.recorder.alarms.to_json(),
            "product": f"{product.number} {product.name}".strip() if settings.products else None,
            "has_model_error": any(each.error for each in station.products),
            "revision": history.revision,
        }
        return as_json(content)

    return api
