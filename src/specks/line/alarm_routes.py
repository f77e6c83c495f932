"""The part of a page's API that both stations share."""

from fastapi import APIRouter, HTTPException

from specks.line.alarms import AlarmList


def alarm_routes(alarms: AlarmList) -> APIRouter:
    api = APIRouter()

    @api.post("/confirm")
    async def confirm(first: int = 0, last: int | None = None) -> bool:
        """A page names the alarms that it showed, so that it confirms none that nobody saw."""
        if not alarms.confirm(first, last) and last is not None:
            raise HTTPException(409, "it was confirmed elsewhere, or the station has restarted")
        return True

    return api
