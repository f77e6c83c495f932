"""The operator's page, and the API behind it."""

from pathlib import Path

from fastapi import APIRouter

from specks.guard.page import browsing, models, parts, state
from specks.guard.station import GuardStation
from specks.line.alarm_routes import alarm_routes

STATIC = Path(__file__).with_name("static")


def routes(station: GuardStation) -> APIRouter:
    api = APIRouter()
    api.include_router(alarm_routes(station.recorder.alarms))
    for part in (state, parts, browsing, models):
        api.include_router(part.routes(station))
    return api
