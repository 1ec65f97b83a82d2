"""Imitations of a model, so that the example runs with no key. They are rules, and know nothing of the cases.

Each sees only the prompt that it is sent and follows the lines of it that it understands, so editing a prompt
changes the results. The pauses imitate a model's latency; STAND_IN_SECONDS=0 turns them off.
"""

import asyncio
import json
import os
import re
import zlib

CATEGORIES = ("refund", "shipping", "account", "bug")
ACTIONS = ("refund", "replace", "escalate", "answer")
MOODS = {
    "angry": r"furious|angry|unacceptable|ridiculous|worst|!!",
    "spanish": r"\b(hola|pedido|quiero|gracias)\b",
}


async def desk(prompt: str) -> str | dict:
    await _think(prompt)
    ticket = re.search(r"<ticket>(.*)</ticket>", prompt, re.DOTALL)
    text = ticket[1].strip().lower() if ticket else ""
    rest = prompt.replace(ticket[0], "") if ticket else prompt
    facts = dict(re.findall(r"^(\w[\w ]*): (.+)$", rest, re.MULTILINE))
    rules = [rule.lower() for rule in re.findall(r"^\s*- (.+)$", rest, re.MULTILINE)]
    if "Decision" in facts:
        return _draft(text, facts, rules)
    return _decide(text, facts, rules) if "Category" in facts else _classify(text, rules)


def _classify(ticket: str, rules: list[str]) -> dict:
    """Understands `category: phrase, phrase`. The category with the most phrases in the ticket wins."""
    hits = {"other": 0.5} | dict.fromkeys(CATEGORIES, 0)
    for name, _, phrases in (rule.partition(":") for rule in rules):
        if name in CATEGORIES:
            hits[name] += sum(phrase.strip(" .") in ticket for phrase in phrases.split(",") if phrase.strip(" ."))
    number = re.search(r"\b\d{4}\b", ticket)
    return {"category": max(hits, key=hits.get), "order_id": number and number[0]}


def _decide(ticket: str, facts: dict[str, str], rules: list[str]) -> dict:
    """Understands `condition: action`. Of the rules whose conditions all hold, the one with the most wins."""
    best = (0, "answer", "no rule applies")
    for rule in rules:
        condition, _, consequence = rule.rpartition(":")
        action = next((word for word in re.findall(r"\w+", consequence) if word in ACTIONS), None)
        checks = [facts["Category"] == name for name in CATEGORIES if name in condition]
        checks += [_number(facts, "Total") > int(n) for n in re.findall(r"(?:over|above) \$(\d+)", condition)]
        checks += [_number(facts, "Age") > int(n) for n in re.findall(r"older than (\d+) days", condition)]
        checks += [facts.get("Status") == "lost"] * ("lost" in condition)
        checks += ["Order" not in facts] * ("no order" in condition)
        if quoted := re.findall(r'"([^"]+)"', condition):
            checks.append(any(word in ticket for word in quoted))
        if action and checks and all(checks) and len(checks) >= best[0]:
            best = (len(checks), action, condition.strip())
    return {"action": best[1], "reason": best[2]}


def _draft(ticket: str, facts: dict[str, str], rules: list[str]) -> str:
    """Understands rules that mention apologising, the customer's language, the order number and signing off."""
    asked = " ".join(rules)
    if "language" in asked and re.search(MOODS["spanish"], ticket):
        return "Hola, gracias por escribirnos. Ya estamos resolviendo su pedido."
    order = f"order {facts['Order'].split(',')[0]}" if "Order" in facts and "order number" in asked else "your order"
    body = {
        "refund": f"We have refunded {facts.get('Total', 'the payment')} for {order}; it arrives within five days.",
        "replace": f"A replacement for {order} ships today at no charge.",
        "escalate": "A specialist will review this and write to you within one working day.",
    }.get(facts["Decision"], f"We checked {order}: it is {facts['Status']}." if "Status" in facts else "We can help.")
    sorry = "We are sorry for the trouble. " * bool("apolog" in asked and re.search(MOODS["angry"], ticket))
    return f"Thank you for writing. {sorry}{body}" + "\n\nThe support team" * ("sign" in asked)


async def judge(prompt: str) -> dict:
    """Checks the draft for each thing in the rubric that it has a rule for."""
    await _think(prompt)
    rubric, run = re.search(r"Rubric:\n(.*?)\n\n<(?:run-\w+)>\n(.*)\n</run-", prompt, re.DOTALL).groups()
    draft = json.loads(run)["output"].get("draft", [])
    reply = (draft if isinstance(draft, str) else " ".join(row["text"] for row in draft)).lower()
    rules = {
        "polite": ("thank" in reply or "gracias" in reply, "thanks the customer", "never thanks the customer"),
        "apolog": ("sorry" in reply, "apologises", "never apologises to a customer who is clearly upset"),
        "spanish": ("gracias" in reply, "is in Spanish", "is in English, though the customer wrote in Spanish"),
        "not promise": ("refunded" not in reply, "promises no refund", "promises a refund with no mention of a review"),
        "order number": (bool(re.search(r"order \d", reply)), "gives the order number", "leaves out the order number"),
        "next": (bool(re.search(r"within|today", reply)), "says what happens next", "gives no next step"),
    }
    found = [rule for word, rule in rules.items() if word in rubric.lower()]
    if not found:
        return {"reason": "This stand-in has no rule for that rubric; use a real judge.", "score": 0}
    reason = "; it ".join(met if holds else missed for holds, met, missed in found)
    return {"reason": f"The reply {reason}.", "score": round(sum(rule[0] for rule in found) / len(found), 2)}


def _number(facts: dict[str, str], name: str) -> int:
    return int(re.sub(r"\D", "", facts.get(name, "")) or 0)


async def _think(prompt: str) -> None:
    await asyncio.sleep(
        float(os.environ.get("STAND_IN_SECONDS", "0.2")) * (0.5 + zlib.crc32(prompt.encode()) % 100 / 100)
    )
