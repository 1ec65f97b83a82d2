"""100 `kill -9`s at seeded random points of a parallel, looping workflow, each followed by a resume.

python benchmarks/crashes.py [KILLS]
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from crashing import crash_and_resume

if __name__ == "__main__":
    kills = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    with tempfile.TemporaryDirectory() as folder:
        runs = crash_and_resume(Path(folder), kills, seed=1)
    print(f"{kills} kills over {runs} runs: no finished task ran twice, no result was lost, the store stayed intact,")
    print("and every run ended with the outputs of an undisturbed one.")
