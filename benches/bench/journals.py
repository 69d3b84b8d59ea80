"""Makes the journal of a long plan from that of a real step, as running so many takes minutes."""

import hashlib
import json
from pathlib import Path


def repeat_step(journal: Path, count: int) -> None:
    """The journal must be that of a plan with one step."""
    start, *step, end = [json.loads(line) for line in journal.read_text().splitlines()]
    records = [start]
    for number in range(1, count + 1):
        for record in step:
            if "key" in record:
                records.append(record | {"key": record["key"] | {"step": str(number)}})
            else:
                records.append(record | {"step": str(number), "last": number == count})
    with journal.open("w") as file:
        for line, record in enumerate([*records, end], 1):
            fields = {name: value for name, value in record.items() if name != "sum"}
            opening = json.dumps(fields | {"line": line})[:-1]
            file.write(f'{opening},"sum":"{hashlib.sha256(opening.encode()).hexdigest()[:8]}"}}\n')
