"""The other commands, on a small input and on one ten times its size."""

import statistics

import trees
from timing import ms, run, seconds, table

ROUNDS = 3
# Changes a tenth of the files, in commits of ten, and has ten connections refused for each commit.
WORK = """
git ls-files | awk 'NR % 10 == 0' | xargs -n 10 sh -c '
    for file; do echo $$ >> "$file"; done; git commit -qm Change -- "$@"
    curl -s "http://refused[1-10].test/" || true' -
"""


def once(place):
    times = {"a run that changes one file": seconds("sandbox", "run", "touch", "one", cwd=place)}
    run("sandbox", "--network=off", "run", "sh", "-c", WORK, cwd=place)
    for words in ("diff", "log", "pull", "undo --yes"):
        times[f"`{words}`"] = seconds("sandbox", *words.split(), cwd=place)
    run("git", "reset", "--hard", cwd=place)
    for word in ("up", "stop", "doctor"):
        times[f"`{word}`"] = seconds("sandbox", word, cwd=place, env={"OPENAI_API_KEY": "made-up"})
    return times


def commands(scratch, peers):
    columns = []
    for files in (1000, 10_000):
        place = trees.repository(scratch / f"commands-{files}", files=files, refs=files // 5)
        rounds = [once(place) for _ in range(ROUNDS)]
        columns.append({name: statistics.median(r[name] for r in rounds) for name in rounds[0]})
    rows = [(name, *(ms(column[name]) for column in columns)) for name in columns[0]]
    return table(("Command", "1,000 files, ms", "10,000 files, ms"), rows)
