"""Records to ingest, and rows in a form in which clients can be compared."""

from datetime import UTC, date, datetime
from decimal import Decimal


def call(number, model="gpt-4o", created=1784534400, **more):
    usage = {"prompt_tokens": 90, "completion_tokens": 10}
    return {
        "id": f"call-{number}",
        "object": "chat.completion",
        "created": created,
        "model": model,
        "usage": usage,
        **more,
    }


def plain(rows):
    def cell(value):
        if isinstance(value, str) and value.endswith("Z") and value[10:11] == "T":
            value = datetime.fromisoformat(value)
        if isinstance(value, datetime):
            return value.astimezone(UTC).isoformat()
        if isinstance(value, date):
            return value.isoformat()
        return float(value) if isinstance(value, Decimal) else value

    return [[cell(value) for value in row] for row in rows]
