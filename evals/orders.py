"""The shop's order system, small enough to read. All orders are made up."""

from pydantic import BaseModel

from smithers_tui import HarnessFault, current_task
from smithers_tui.tools import tool


class Order(BaseModel):
    id: str
    item: str
    total: int
    status: str
    age_days: int


ORDERS = {
    "4101": ("kettle", 39, "delivered", 4),
    "4102": ("desk lamp", 54, "delivered", 12),
    "4103": ("espresso machine", 900, "delivered", 6),
    "4104": ("rain jacket", 120, "in transit", 3),
    "4105": ("headphones", 180, "delivered", 75),
    "4106": ("office chair", 640, "delivered", 9),
    "4107": ("mug set", 24, "delivered", 2),
    "4108": ("backpack", 85, "lost", 21),
    "4109": ("blender", 500, "delivered", 15),
    "4110": ("bookshelf", 210, "packed", 1),
    "4111": ("toaster", 45, "delivered", 30),
    "4112": ("tent", 260, "in transit", 8),
}


@tool
def track_parcel(order_id: str) -> str:
    """Ask the carrier where a parcel is."""
    return ORDERS[order_id][2]


def pay_back(order_id: str, amount: int) -> dict:
    """A real shop would call its payment service here, with a key that makes a repeated call harmless."""
    return {"receipt": f"{order_id}-{current_task().idempotency_key[:6]}", "amount": amount}


async def look_up(order_id: str) -> Order:
    number = order_id.lstrip("#")
    if number.startswith("9"):
        raise HarnessFault(
            "the order archive is offline",
            remedy="The example does this on purpose: an outage says nothing about the workflow.",
        )
    if number not in ORDERS:
        raise LookupError(f"there is no order {number}")
    item, total, status, age_days = ORDERS[number]
    if status != "delivered":
        status = await track_parcel(number)
    return Order(id=number, item=item, total=total, status=status, age_days=age_days)
