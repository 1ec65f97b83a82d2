"""Ids that are safe in file names and run ids."""

import hashlib
import os
import re
import time
import unicodedata


def slug(text: str, limit: int) -> str:
    lowered = unicodedata.normalize("NFC", text.strip().lower())
    if lowered.isascii():
        dashed = re.sub(r"[^a-z0-9_]+", "-", lowered)
    else:
        # Vowel signs and accents are marks, not letters, yet they tell words apart.
        kept = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else "-" for c in lowered)
        dashed = re.sub(r"-+", "-", kept)
    whole = dashed.strip("-")
    if len(whole) <= limit:
        return whole
    return f"{whole[: limit - 9].rstrip('-')}-{hashlib.sha1(whole.encode()).hexdigest()[:8]}"


def default_label() -> str:
    return f"{time.strftime('%Y%m%d%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


def run_id(suite: str, label: str, case_id: str) -> str:
    return f"eval-{slug(f'{suite}-{label}', 24)}-{slug(case_id, 24)}"
